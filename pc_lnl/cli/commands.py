"""A function for each command. Each imports what it needs, so that `--help` stays quick."""

import logging
import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pc_lnl
import tfrecords_tools
from pc_lnl.cli import output
from pc_lnl.config import GROUPS, Config, Labelling, Preparation, fields_of
from pc_lnl.models.shipped import SHIPPED
from pc_lnl.storage.paths import MODEL_FILE, RUN_FILE, SEARCH_FILE
from pc_lnl.tuning.space import Search, parse_search
from tfrecords_tools.errors import InputError

log = logging.getLogger(__name__)

_DRAWN = 12
"""The most queries, and matches of each, in a picture."""


def demo(args: Namespace) -> None:
    """Try the shipped models; then generate shapes, convert them, train, evaluate and predict."""
    from pc_lnl.cli.demo import classify_furniture, label_town, train_on_shapes

    output.print_answers(classify_furniture(args.out), "table")
    print(flush=True)
    scores, picture = label_town(args.out)
    output.print_scores(scores.summary())
    print(output.printable(f"its map is {picture}"), end="\n\n", flush=True)
    scores, answers = train_on_shapes(args.out)
    output.print_scores(scores.summary())
    print()
    output.print_answers(answers, "table")


def inspect(args: Namespace) -> None:
    """Describe and draw a file or a data set."""
    from tfrecords_tools.conversion import cache_folder
    from tfrecords_tools.inspection import facts

    found = facts.inspect(args.target, args.up, args.columns, **_labelling(args))
    picture = (
        args.picture or cache_folder() / "pictures" / f"{Path(args.target).resolve().name}.png"
    )
    _require_png(picture)
    found.draw(picture)
    (output.print_json if args.json else output.print_facts)(
        {**found.facts, "picture": str(picture)}
    )


def convert(args: Namespace) -> None:
    """Turn labelled clouds into a TFDS data set of TFRecords."""
    records = tfrecords_tools.convert(
        args.source, args.out, args.up, args.columns, args.skip_bad, **_labelling(args)
    )
    splits = ", ".join(f"{len(records.rows(split))} {split}" for split in records.splits)
    areas = " areas" if records.class_codes else ""
    print(output.printable(f"{args.out}: {len(records.class_names)} classes; {splits}{areas}"))


def train(args: Namespace) -> None:
    """Train a model, or resume the same run."""
    options = _options(args)
    _refuse_mistakes(args.data, options, args.out / RUN_FILE)
    options |= {"skip_bad": args.skip_bad, "replicas": args.replicas}
    if "folds" in args:
        from pc_lnl.training.cross_validation import summarise

        results = pc_lnl.cross_validate(args.data, args.out, args.folds, **options)
        output.print_folds(summarise(results))
    else:
        pc_lnl.train(args.data, args.out, **options)
        here = (args.out / MODEL_FILE).exists()
        print(output.printable(f"model saved in {args.out}") if here else "the chief has the model")


def tune(args: Namespace) -> None:
    """Search for the best settings with Keras Tuner, or resume the same search."""
    options = _options(args)
    _refuse_mistakes(args.data, parse_search(options)[2], args.out / SEARCH_FILE)
    results = pc_lnl.tune(args.data, args.out, args.skip_bad, args.replicas, **options)
    (output.print_json if args.json else output.print_trials)(results.summary())
    best = str(args.out / "best.toml")
    log.info(
        "next: %s", shlex.join(["pc-lnl", "train", args.data, "--config", best, "--out", "run"])
    )


def evaluate(args: Namespace) -> None:
    """Score a model on labelled clouds."""
    reading = args.split, args.up, args.columns, args.skip_bad
    scores = pc_lnl.evaluate(
        args.model, args.data, *reading, args.corruptions, args.votes, **_labelling(args)
    )
    (output.print_json if args.json else output.print_scores)(scores.summary())


def report(args: Namespace) -> None:
    """Write one HTML page on how a model does and where it fails."""
    page = pc_lnl.write_report(
        args.model,
        args.data,
        args.out,
        args.split,
        args.up,
        args.columns,
        args.skip_bad,
        **_labelling(args),
    )
    print(output.printable(f"wrote {page}"))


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
            model, files, args.top, args.min_probability, args.up, args.columns, is_shipped
        )
        output.print_answers(answers, args.format)
        problems += unread
    return _reported(problems)


def segment(args: Namespace) -> int:
    """Label each point of scans, and write them again with their labels."""
    from pc_lnl.inference.loading import load_for_scenes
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
        pieces = tfrecords_tools.cut(file, args.out, **options, **_labelling(args))
        counts = Counter(piece.class_name for piece in pieces)
        found = ", ".join(f"{count} {name}" for name, count in counts.items()) or "no objects"
        print(output.printable(f"{file}: {found}"), flush=True)

    return _each(cut_one, map(Path, files), problems)


def similar(args: Namespace) -> int:
    """Find the shapes in a folder that are most like each file's."""
    from pc_lnl.inference.files import find_files
    from tfrecords_tools.inspection.pictures import draw_rows

    if args.top < 1:
        raise InputError("--top must be at least 1")
    _require_png(args.picture)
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


def export(args: Namespace) -> None:
    """Write a model as the next version of a SavedModel for TF Serving."""
    version = pc_lnl.export(args.model, args.out)
    from pc_lnl.serving.server_files import instructions

    print(output.printable(f"wrote {version}; to serve it and call it:"))
    print(instructions(version))


def given_settings(args: Namespace) -> dict[str, Any]:
    """The settings among the parsed flags."""
    return {name: getattr(args, name) for name in fields_of(*GROUPS, Search) if name in args}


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


def _require_png(picture: Path | None) -> None:
    if picture and picture.suffix.lower() != ".png":
        raise InputError(f"--picture needs a name that ends in .png, not {picture}")


def _labelling(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in fields_of(Labelling) if name in args}


def _refuse_mistakes(data: str, options: dict[str, Any], description: Path) -> None:
    """Before TensorFlow starts, unless the settings depend on `init` or on converted data."""
    from pc_lnl.training.run_folder import stored_defaults

    if not options.get("init") and not Path(data, "index.json").exists():
        Config.from_options(options, stored_defaults(description))


def _predictor(args: Namespace) -> Any:
    if args.server:
        return pc_lnl.Client(args.server, args.timeout)
    from pc_lnl.inference.loading import load_for_objects

    return load_for_objects(args.model)


def _options(args: Namespace) -> dict[str, Any]:
    from pc_lnl.config.toml import read_options

    return (read_options(args.config) if args.config else {}) | given_settings(args)
