"""What a search varies, and how it goes about it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from pc_lnl.config import GROUPS, NETWORKS, Labelling, Network, Recipe, check_names, fields_of
from pc_lnl.config.fields import Settings, setting
from tfrecords_tools.errors import InputError

DEFAULT_CHOICES: dict[str, Sequence[float]] = {"k": (10, 20, 30, 40), "num_blocks": (1, 2, 4, 6)}
SCENE_CHOICES: dict[str, Sequence[float]] = {"k": (6, 10, 14), "num_blocks": (1, 2, 3)}
TUNABLE = (*DEFAULT_CHOICES, "width", "learning_rate")


@dataclasses.dataclass(frozen=True)
class Search(Settings):
    """How to search."""

    method: str = setting(
        "hyperband", "the search", choices=("hyperband", "bayesian", "random", "grid")
    )
    trials: int | None = setting(
        None,
        "try at most this many settings; by default 10 for bayesian and random",
        within=(1, 10_000),
    )


def parse_search(options: Mapping[str, Any]) -> tuple[Search, dict[str, list[Any]], dict[str, Any]]:
    """Checks the options of `tune`, and returns the search and what `split_choices` does."""
    check_names(options, Search, *GROUPS)
    search = Search.among(options)
    return search, *split_choices({k: v for k, v in options.items() if k not in vars(search)})


def split_choices(options: Mapping[str, Any]) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """Separates the values to try, each of them checked, from the settings that are fixed.

    A tunable setting takes a list of values or a single one. `k` and `num_blocks` vary by default.
    """
    fixed = {name: value for name, value in options.items() if name not in TUNABLE}
    named = Labelling.among(options).task or NETWORKS[Network.among(fixed).model].task
    choices, usual = {}, SCENE_CHOICES if named == "segmentation" else DEFAULT_CHOICES
    for name in TUNABLE:
        if (values := options.get(name, usual.get(name))) is None:
            continue
        values = values if isinstance(values, list | tuple | range) else [values]
        if not values:
            raise InputError(f"{name} needs at least one value to try")
        group = Network if name in fields_of(Network) else Recipe
        checked = {getattr(group.among({name: x}), name) for x in values}
        choices[name] = sorted(checked)
    return choices, fixed
