"""The commands that answer for many files, of which a bad one costs only its own answer."""

import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pc_lnl
import tfrecords_tools
from pc_lnl.cli import output
from pc_lnl.cli.options import given_labelling, require_png
from pc_lnl.config import Preparation
from pc_lnl.models.shipped import SHIPPED
from tfrecords_tools.errors import InputError

log = logging.getLogger(__name__)

_DRAWN = 12
"""The most queries, and matches of each, in a picture."""


def predict(args: Namespace) -> int:
    """Classify files, each of one object."""
    from pc_lnl.inference.files import find_files, predict_files

    if args.top < 1 or not 0 <= args.min_probability <= 1:
        raise InputError("--top must be at least 1, and --min-probability from 0 to 1")
    Preparation(up=args.up or Preparation.up)  # refuses a bad axis once, not for each file
    files, problems = find_files(args.files)
    if files:
        model = _predictor(args)
        is_shipped = not args.server and Path(args.model).name.lower() in SHIPPED
        answers, unread = predict_files(
            model,
            files,
            args.top,
            args.min_probability,
            args.up,
            args.columns,
            is_shipped,
            not args.no_unknown,
        )
        output.print_answers(answers, args.format)
        problems += unread
    return _reported(problems)


def similar(args: Namespace) -> int:
    """Find the shapes in a folder that are most like each file's."""
    from pc_lnl.inference.files import find_files
    from tfrecords_tools.inspection.pictures import draw_rows

    if args.top < 1:
        raise InputError("--top must be at least 1")
    require_png(args.picture)
    files, problems = find_files(args.files)
    if not files:
        return _reported(problems)
    index = pc_lnl.ShapeIndex(args.folder, args.model, args.orientation, args.up, args.columns)
    found: dict[str, list[Any]] = {}

    def query(file: str) -> None:
        found[file] = index.query(file, args.top)

    def shown(file: str, note: str) -> tuple[str, Any]:
        return f"{Path(file).name[-26:]}\n{note}", index.model.open(
            file, args.up, args.columns
        ).points

    status = _each(query, files, problems + index.problems)
    output.print_matches(found, args.format)
    if args.picture and found:
        rows = [
            [shown(file, "query"), *(shown(x.file, f"{x.similarity:.3f}") for x in own[:_DRAWN])]
            for file, own in list(found.items())[:_DRAWN]
        ]
        draw_rows(rows, args.picture)
    return status


def segment(args: Namespace) -> int:
    """Label each point of scans, and write them again with their labels."""
    from pc_lnl.inference.opening import load_for_scenes
    from pc_lnl.inference.scene_files import plan_files, segment_file

    Preparation(up=args.up or Preparation.up)  # refuses a bad axis once, not for each file
    targets, problems = plan_files(args.files, args.out)
    model = load_for_scenes(args.model) if targets else None

    def label(file: Path) -> None:
        assert model
        reading = args.up, args.columns, args.unit
        if segment_file(model, file, targets[file], args.confidence, *reading):
            print(output.printable(f"wrote {targets[file]}"), flush=True)

    return _each(label, targets, problems)


def cut(args: Namespace) -> int:
    """Cut labelled scans into a file for each object."""
    from pc_lnl.inference.files import find_files

    files, problems = find_files(args.files)
    chosen = {name: getattr(args, name) for name in ("gap", "min_points") if name in args}
    options = {"only": args.only, "up": args.up, "columns": args.columns, **chosen}

    def cut_one(file: Path) -> None:
        pieces = tfrecords_tools.cut(file, args.out, **options, **given_labelling(args))
        counts = Counter(piece.class_name for piece in pieces)
        found = ", ".join(f"{count} {name}" for name, count in counts.items()) or "no objects"
        print(output.printable(f"{file}: {found}"), flush=True)

    return _each(cut_one, map(Path, files), problems)


def _each(work: Callable[[Any], None], files: Iterable[Any], problems: list[str]) -> int:
    """Works on file after file, so that a bad one costs only its own result."""
    status = _reported(problems)
    for file in files:
        try:
            work(file)
        except InputError as error:
            status = _reported([str(error)])
    return status


def _reported(problems: list[str]) -> int:
    for problem in problems:
        log.error("error: %s", problem)
    return 1 if problems else 0


def _predictor(args: Namespace) -> Any:
    if args.server:
        return pc_lnl.Client(args.server, args.timeout)
    from pc_lnl.inference.opening import load_for_objects

    return load_for_objects(args.model)
