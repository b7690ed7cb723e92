"""The commands' arguments. Flags for settings come from the dataclasses in `pc_lnl.config`."""

import argparse
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NoReturn

import pc_lnl
from pc_lnl.cli import commands, file_commands
from pc_lnl.config import NETWORKS, PREPARATIONS, RECIPES, Config, Labelling, Preparation, fields
from pc_lnl.exporters import FORMATS
from pc_lnl.models.shipped import DEFAULT_CLASSIFIER, DEFAULT_SEGMENTER, SHIPPED
from pc_lnl.serving import TIMEOUT
from pc_lnl.tuning.space import DEFAULT_CHOICES, TUNABLE, Search
from tfrecords_tools.conventions import UNITS
from tfrecords_tools.errors import InputError

_DATA = "a converted folder, class folders, a CSV manifest, HDF5 files or a built-in set's name"
_MODEL = f"a run folder, a saved model or a shipped one ({', '.join(SHIPPED)})"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parses a command line. The result's `run` is the command, and takes the result."""
    words: list[str] = []
    for word in argv:
        # argparse would take the -z of "--up -z" for a flag.
        words.append(f"{words.pop()}={word}" if words[-1:] == ["--up"] else word)
    return _build().parse_args(words or ["--help"])


def add_settings(
    parser: Any,
    *groups: type[fields.Settings],
    only: Collection[str] | None = None,
    tuned: Collection[str] = (),
) -> None:
    """Adds a flag for each field. One that is not given is absent from the parsed arguments.

    The `tuned` fields take several values.
    """
    for field in fields.fields_of(*groups).values():
        if only is not None and field.name not in only:
            continue
        kind, text = fields.value_type(field), field.metadata["help"]
        if choices := field.metadata["choices"]:
            text += f": {', '.join(choices)}"
        if field.name in tuned and field.name in DEFAULT_CHOICES:
            text += f" [{','.join(map(str, DEFAULT_CHOICES[field.name]))}]"
        elif only is None and field.default not in (None, ()):
            text += f" [{_defaults(field.name, field.default)}]"
        how: dict[str, Any] = {"type": kind, "metavar": "N" if kind in (int, float) else None}
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        elif fields.is_list(field) or field.name in tuned:
            how = {"type": _list_of(kind), "metavar": "A,B"}
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, default=argparse.SUPPRESS, help=text, **how)


def _defaults(name: str, usual: Any) -> str:
    """A setting's default, followed by that of each network which has another."""
    others: dict[Any, list[str]] = {}
    for model in NETWORKS if name != "model" else ():
        if (own := Config.from_options({"model": model}).options().get(name, usual)) != usual:
            others.setdefault(own, []).append(model)
    return "; ".join([str(usual), *(f"{', '.join(names)}: {x}" for x, names in others.items())])


def _list_of(kind: type) -> Callable[[str], list[Any]]:
    def list_of_values(text: str) -> list[Any]:
        return [kind(word) for word in text.replace(",", " ").split()]

    return list_of_values


def _build() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pc-lnl",
        description="Train, run and export classifiers of 3D objects and of the points of scans.",
    )
    parser.add_argument("--version", action="version", version=pc_lnl.__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[..., Any], reads_files: bool = False) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        sub.set_defaults(run=run)
        if reads_files:
            add_settings(sub, Preparation, only=("up", "columns"))
            sub.set_defaults(up=None, columns=None)
        return sub

    demo = command(commands.demo)
    demo.add_argument("--out", type=Path, default=Path("pc-lnl-demo"), help="[%(default)s]")

    inspect = command(commands.inspect, reads_files=True)
    inspect.add_argument("target", metavar="FILE_OR_DATA", help=f"one cloud's file, or {_DATA}")
    inspect.add_argument("--picture", type=Path, help="where to draw samples [a PNG in the cache]")

    convert = command(commands.convert, reads_files=True)
    convert.add_argument("source", metavar="SOURCE", help=_DATA)
    convert.add_argument("--out", type=Path, required=True, metavar="DATA", help="a new folder")

    train = command(commands.train)
    _add_training_arguments(train, "RUN", "the run folder")
    train.add_argument(
        "--folds",
        type=int,
        nargs="?",
        default=argparse.SUPPRESS,
        metavar="N",
        help="cross-validate, over the data's own folds or N random ones",
    )

    tune = command(commands.tune)
    add_settings(tune.add_argument_group("search"), Search)
    _add_training_arguments(tune, "DIR", "holds the trials and the results", TUNABLE)

    evaluate = command(commands.evaluate, reads_files=True)
    evaluate.add_argument("model", metavar="MODEL", help=f"{_MODEL}, or an export")
    evaluate.add_argument(
        "--corruptions", action="store_true", help="also under ModelNet-C's, and at any heading"
    )
    evaluate.add_argument(
        "--votes", type=int, default=1, metavar="N", help="also by the mean of N stretched copies"
    )

    report = command(commands.report, reads_files=True)
    report.add_argument("model", metavar="MODEL", help=_MODEL)
    report.add_argument("--out", type=Path, default=Path("report.html"), help="[%(default)s]")

    for sub in (evaluate, report):
        sub.add_argument("data", metavar="DATA", help=_DATA)
        sub.add_argument("--split", help="a split, or all [test, else the clouds not trained on]")

    _add_predict_arguments(command(file_commands.predict, reads_files=True))

    _add_similar_arguments(command(file_commands.similar, reads_files=True))
    _add_scene_arguments(command(file_commands.segment, True), command(file_commands.cut, True))

    export = command(commands.export)
    export.add_argument("model", metavar="MODEL", help=_MODEL)
    export.add_argument(
        "--out", type=Path, required=True, help="the folder of the versions, or FILE.onnx"
    )
    export.add_argument(
        "--format", type=str.lower, choices=FORMATS, help="[onnx for FILE.onnx, else savedmodel]"
    )

    for sub in (inspect, convert, evaluate, report):
        names = ("classes", "labels") + (("task",) if sub in (inspect, convert) else ())
        add_settings(sub, Labelling, only=names)
        sub.set_defaults(**dict.fromkeys(names))
    for sub in (convert, train, tune, evaluate, report):
        sub.add_argument("--skip-bad", action="store_true", help="leave out unreadable files")
    for sub in (inspect, tune, evaluate):
        sub.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _add_training_arguments(
    sub: argparse.ArgumentParser, out: str, out_help: str, tuned: Collection[str] = ()
) -> None:
    sub.add_argument("data", metavar="DATA", help=_DATA)
    sub.add_argument("--out", type=Path, required=True, metavar=out, help=out_help)
    sub.add_argument("--config", type=Path, metavar="FILE", help="TOML settings; flags win")
    sub.add_argument(
        "--replicas", type=int, metavar="N", help="GPUs to use [all]; without any, logical CPUs"
    )
    add_settings(sub.add_argument_group("labels"), Labelling)
    add_settings(sub.add_argument_group("network"), *NETWORKS.values(), tuned=tuned)
    add_settings(sub.add_argument_group("preparation"), *PREPARATIONS.values())
    add_settings(sub.add_argument_group("recipe"), *RECIPES.values(), tuned=tuned)


def _add_predict_arguments(predict: argparse.ArgumentParser) -> None:
    predict.add_argument("files", nargs="+", metavar="FILE", help="files, folders or globs")
    where = predict.add_mutually_exclusive_group()
    where.add_argument(
        "--model",
        default=SHIPPED[DEFAULT_CLASSIFIER],
        help=f"{_MODEL}, or an export [{DEFAULT_CLASSIFIER}]",
    )
    where.add_argument("--server", metavar="URL", help="http://HOST:8501/v1/models/NAME")
    predict.add_argument(
        "--timeout", type=float, default=TIMEOUT, metavar="S", help="seconds [%(default)s]"
    )
    predict.add_argument(
        "--format", type=str.lower, choices=("table", "csv", "json"), default="table"
    )
    predict.add_argument(
        "--top", type=int, default=3, metavar="N", help="classes shown [%(default)s]"
    )
    predict.add_argument(
        "--min-probability", type=float, default=0, metavar="P", help='below it, answer "unknown"'
    )
    predict.add_argument(
        "--no-unknown", action="store_true", help="name a class even for an object of another kind"
    )


def _add_similar_arguments(similar: argparse.ArgumentParser) -> None:
    add = similar.add_argument
    add("files", nargs="+", metavar="FILE", help="files, folders or globs")
    add("--in", dest="folder", required=True, metavar="FOLDER", help="the shapes to search")
    add("--model", default=SHIPPED[DEFAULT_CLASSIFIER], help=f"{_MODEL} [{DEFAULT_CLASSIFIER}]")
    add("--top", type=int, default=5, metavar="N", help="matches shown [%(default)s]")
    add("--format", type=str.lower, choices=("table", "csv", "json"), default="table")
    add(
        "--orientation",
        type=str.lower,
        choices=("upright", "any"),
        default="upright",
        help="any, for shapes that may lie any way up",
    )
    add("--picture", type=Path, metavar="FILE.png", help="draw each file beside its matches")


def _add_scene_arguments(segment: argparse.ArgumentParser, cut: argparse.ArgumentParser) -> None:
    for sub in (segment, cut):
        sub.add_argument("files", nargs="+", metavar="FILE", help="files, folders or globs")
        sub.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    segment.add_argument(
        "--model",
        default=SHIPPED[DEFAULT_SEGMENTER],
        help=f"{_MODEL}, or an export [{DEFAULT_SEGMENTER}]",
    )
    segment.add_argument(
        "--confidence", action="store_true", help="add a field with each label's probability"
    )
    segment.add_argument(
        "--unit", type=str.lower, choices=UNITS, default="m", help="of files that state none [m]"
    )
    cut.add_argument(
        "--only", metavar="CLASS,...", help="names or codes [all but ground and other surfaces]"
    )
    optional: dict[str, Any] = {"default": argparse.SUPPRESS, "metavar": "N"}
    cut.add_argument(
        "--gap",
        type=float,
        help="points nearer than this are joined [by their spacing]",
        **optional,
    )
    cut.add_argument("--min-points", type=int, help="leave out smaller objects [30]", **optional)
    add_settings(cut, Labelling, only=("classes", "labels"))
    cut.set_defaults(classes=None, labels=None)
