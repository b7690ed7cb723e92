"""The commands on data sets and models. Each imports what it needs, so `--help` stays quick."""

import logging
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

import pc_lnl
import tfrecords_tools
from pc_lnl.cli import output
from pc_lnl.cli.options import given_labelling, require_png, run_options
from pc_lnl.config import Config
from pc_lnl.storage.paths import MODEL_FILE, RUN_FILE, SEARCH_FILE
from pc_lnl.tuning.space import parse_search

log = logging.getLogger(__name__)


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

    found = facts.inspect(args.target, args.up, args.columns, **given_labelling(args))
    picture = (
        args.picture or cache_folder() / "pictures" / f"{Path(args.target).resolve().name}.png"
    )
    require_png(picture)
    found.draw(picture)
    (output.print_json if args.json else output.print_facts)(
        {**found.facts, "picture": str(picture)}
    )


def convert(args: Namespace) -> None:
    """Turn labelled clouds into a TFDS data set of TFRecords."""
    records = tfrecords_tools.convert(
        args.source, args.out, args.up, args.columns, args.skip_bad, **given_labelling(args)
    )
    splits = ", ".join(f"{len(records.rows(split))} {split}" for split in records.splits)
    areas = " areas" if records.class_codes else ""
    print(output.printable(f"{args.out}: {len(records.class_names)} classes; {splits}{areas}"))


def train(args: Namespace) -> None:
    """Train a model, or resume the same run."""
    options = run_options(args)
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
    options = run_options(args)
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
        args.model, args.data, *reading, args.corruptions, args.votes, **given_labelling(args)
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
        **given_labelling(args),
    )
    print(output.printable(f"wrote {page}"))


def export(args: Namespace) -> None:
    """Write a model as the next version of a SavedModel for TF Serving, or as an ONNX file."""
    written = pc_lnl.export(args.model, args.out, args.format)
    if written.is_file():
        print(output.printable(f"wrote {written}"))
        return
    from pc_lnl.serving.server_files import instructions

    print(output.printable(f"wrote {written}; to serve it and call it:"))
    print(instructions(written))


def _refuse_mistakes(data: str, options: dict[str, Any], description: Path) -> None:
    """Before TensorFlow starts, unless the settings depend on `init` or on converted data."""
    from pc_lnl.training.run_folder import stored_defaults

    if not options.get("init") and not Path(data, "index.json").exists():
        Config.from_options(options, stored_defaults(description))
