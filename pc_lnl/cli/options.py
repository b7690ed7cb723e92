"""Turns parsed flags into the options of a function."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from pc_lnl.config import GROUPS, Labelling, fields_of
from pc_lnl.tuning.space import Search
from tfrecords_tools.errors import InputError


def given_settings(args: Namespace) -> dict[str, Any]:
    """The settings among the parsed flags."""
    return {name: getattr(args, name) for name in fields_of(*GROUPS, Search) if name in args}


def given_labelling(args: Namespace) -> dict[str, Any]:
    """The task, classes and labels, as far as a command has them."""
    return {name: getattr(args, name) for name in fields_of(Labelling) if name in args}


def require_png(picture: Path | None) -> None:
    """Refuses another name for a picture."""
    if picture and picture.suffix.lower() != ".png":
        raise InputError(f"--picture needs a name that ends in .png, not {picture}")


def run_options(args: Namespace) -> dict[str, Any]:
    """The settings of any TOML file, under those of the flags."""
    from pc_lnl.config.toml import read_options

    return (read_options(args.config) if args.config else {}) | given_settings(args)
