"""The benchmark's tables, as rows of text with the header first."""

from collections.abc import Callable, Iterator
from typing import Any

from experiments import record
from experiments.benchmark.grid import JOBS, Row, best
from experiments.benchmark.measuring import POINTS
from experiments.tables.accuracy import NOT_RUN


def part(name: str) -> dict[str, Any]:
    """One part of the recorded benchmark."""
    return record.read(record.RESULTS / "benchmark.json")[name]


def values(rows: list[Row], key: str) -> list[Any]:
    """What a key takes, in order of appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def pace(row: Row) -> float:
    """Clouds per second."""
    return float(row["batch"] / row["seconds"])


def _number(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:.1f}"


def _against(x: float, base: float) -> str:
    return f"{_number(x)} ({x / base:.{0 if x / base >= 20 else 2 if x / base < 4 else 1}f} ×)"


def headline() -> Iterator[list[str]]:
    yield ["Clouds per second", "Inference", "Its limit", "Training", "Its limit"]
    measured = part("networks")
    for name in values(measured["rows"], "network"):
        size, cells = measured["sizes"].get(name, measured["sizes"]["baseline"]), [f"`{name}`"]
        for task, passes in (("inference", 1), ("training", 3)):
            row, base = (best(measured["rows"], x, task) for x in (name, "baseline"))
            cells.append(_against(pace(row), pace(base)) if row and base else NOT_RUN)
            cells.append(_number(measured["gflop_per_second"] / size["gflop"] / passes))
        yield cells


def modes() -> Iterator[list[str]]:
    yield [
        "Training",
        "Mode",
        "Clouds per second",
        "Compiling, s",
        "Step, MB",
        "Process, MB",
        "GPU, MB",
    ]
    for row in part("networks")["rows"]:
        if row["task"] == "training" and row["points"] == POINTS:
            memory = (
                f"{row[key]:,}" if key in row else NOT_RUN
                for key in ("step_mb", "process_mb", "device_mb")
            )
            figures = [_number(pace(row)), f"{row['compile_seconds']:.0f}", *memory]
            yield [f"`{row['network']}`", row["mode"], *figures]


def sizes() -> Iterator[list[str]]:
    inference = [f"Inference, batch {batch}" for _, batch in JOBS[1:]]
    yield ["Clouds per second", "Points", "Training", *inference, "Training step, MB"]
    rows = part("networks")["rows"]
    for name in values(rows, "network"):
        for points in sorted(values(rows, "points")):
            found = [best(rows, name, *job, points) for job in JOBS]
            cells = [_number(pace(row)) if row else NOT_RUN for row in found]
            memory = f"{found[0]['step_mb']:,}" if found[0] else NOT_RUN
            yield [f"`{name}`", f"{points:,}", *cells, memory]


def interfaces() -> Iterator[list[str]]:
    yield ["Clouds per second", "Measured", "Beside", ""]
    fit, predict, export = (part("interfaces")[key] for key in ("fit", "predict", "export"))
    rows = [
        ("`model.fit` on `load_dataset`, with SGD", fit["pipeline"], "the bare step", fit["bare"]),
        (
            "The same with `train`'s augmentation and Muon",
            fit["recipe"],
            "the bare step",
            fit["bare"],
        ),
        ("`Classifier.predict`", predict["classifier"], "bare inference", predict["bare"]),
        *(
            (f"SavedModel of `{name}`", x, "the baseline's", export["baseline"])
            for name, x in export.items()
            if name != "baseline"
        ),
    ]
    for title, measured, other, base in rows:
        yield [title, _against(measured, base), other, _number(base)]


def command() -> Iterator[list[str]]:
    times = part("interfaces")["command"]
    yield ["`import tensorflow`", "`pc-lnl predict` on one mesh"]
    yield [f"{times[key]:.1f} s" for key in ("import", "predict")]


def layers() -> Iterator[list[str]]:
    yield ["Layer", "ms"] * 3
    ranked = sorted(part("layers")["ms"].items(), key=lambda item: -item[1])
    height = -(-len(ranked) // 3)
    for i in range(height):
        cells = [x for name, ms in ranked[i::height] for x in (f"`{name}`", _number(ms))]
        yield cells + [""] * (6 - len(cells))


def reading() -> Iterator[list[str]]:
    yield ["Job", "Reading", "Ours", "Ratio"]
    kinds = {
        "xyz": "text files of {:,} points",
        "off": "OFF meshes of {:,} faces",
        "laz": "LAZ files of {:,} points",
    }
    jobs = [
        (f"Converting {x['files']:,} {kinds[x['kind']].format(x['size'])}", x["converting"], x)
        for x in part("data")["conversions"]
    ]
    huge = part("data")["10 million points"]
    for title, ours, x in [
        *jobs,
        ("Classifying a LAZ file of 10 million points", huge["predicting"], huge),
    ]:
        yield [title, f"{x['reading']:.1f} s", f"{ours:.1f} s", f"{x['ratio']:.2f}"]


def data() -> Iterator[list[str]]:
    measured = part("data")
    yield ["Job", "Measured"]
    for files in (100, 1000):
        yield [f"Converting {files:,} files", f"{measured[f'converting {files} files']['MB']:,} MB"]
    yield ["`pc-lnl predict` on 10 million points", f"{measured['10 million points']['MB']:,} MB"]
    for key, title in (
        ("first", "first epoch, which reads and prepares"),
        ("later", "later epochs"),
    ):
        yield [f"The pipeline's {title}", f"{measured['pipeline'][key]:,.0f} clouds a second"]


def scenes() -> Iterator[list[str]]:
    measured = part("scenes")
    yield ["From LAZ to LAZ", "Points", "Points a second", "Peak memory"]
    low, middle, high = measured["ratios"]
    size, ratio = (
        f"{measured['points'] / 1e6:.0f} million",
        f"{middle:.1f} ×, {low:.1f} to {high:.1f}",
    )
    yield ["Boosted trees", size, f"{round(measured['trees'], -3):,.0f}", ""]
    yield ["`aerial`", size, f"{round(measured['segment'], -3):,.0f} ({ratio})", ""]
    for own in measured["commands"]:
        figures = f"{own['points'] / 1e6:.0f} million", f"{round(own['pace'], -3):,.0f}"
        yield ["`pc-lnl segment`, with its start-up", *figures, f"{own['MB']:,} MB"]


TABLES: dict[str, Callable[[], Iterator[list[str]]]] = {
    table.__name__: table
    for table in (headline, modes, sizes, interfaces, command, layers, reading, data, scenes)
}
