"""The tables of Lu et al. (2022), as rows of text with the header first."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from experiments import paper, record

NOT_RUN = "not run"
PUBLISHED = {
    ("ModelNet40", "paper"): "93.4",
    ("ModelNet40", "dgcnn"): "92.9 / 90.2",
    ("ScanObjectNN", "dgcnn"): "78.1",
}


def _scores(name: str, data: str, rows: list[str]) -> list[str]:
    """OA and mAcc at each scale: the mean over the rows' runs, and their standard deviation."""
    recorded = record.read(record.RESULTS / f"{name}.json")
    cells = []
    for scale in paper.SCALES:
        runs = [recorded[key] for row in rows if (key := f"{data}/{scale}/{row}") in recorded]
        cells.append(" / ".join(_mean(runs, key) for key in ("oa", "macc")) if runs else NOT_RUN)
    return cells


def _mean(runs: list[dict[str, Any]], key: str) -> str:
    values = [100 * run[key] for run in runs]
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


_SCALES = [f"`{scale}`: OA / mAcc, %" for scale in paper.SCALES]


def accuracy() -> Iterator[list[str]]:
    yield ["Data", "Network", *_SCALES, "Published"]
    for data in ("ModelNet40", "ScanObjectNN"):
        for name in ("paper", *paper.VARIANTS["accuracy"]):
            rows = list(paper.UNABLATED) if name == "paper" else [name]
            yield [
                data,
                f"`{name}`",
                *_scores("accuracy", data, rows),
                PUBLISHED.get((data, name), ""),
            ]


def ablation(name: str) -> Iterator[list[str]]:
    yield ["Parts", *_SCALES]
    for row in paper.VARIANTS[name]:
        yield [row, *_scores(name, "ModelNet40", [row])]
    yield ["the whole network", *_scores(name, "ModelNet40", list(paper.UNABLATED))]


def grid(name: str) -> Iterator[list[str]]:
    yield [f"`{paper.GRIDS[name][0]}`", *_SCALES]
    for value, rows in paper.grid_rows(name).items():
        yield [str(value), *_scores(name, "ModelNet40", rows)]


def complexity() -> Iterator[list[str]]:
    yield ["For one cloud", "Parameters, million", "GFLOP", "Training, ms", "Inference, ms"]
    for name, row in record.read(record.RESULTS / "complexity.json").items():
        times = (f"{ms:.1f}" if ms else NOT_RUN for ms in (row["training_ms"], row["inference_ms"]))
        yield [f"`{name}`", f"{row['parameters'] / 1e6:.2f}", f"{row['gflop']:.2f}", *times]


def choices() -> Iterator[list[str]]:
    yield ["Change", "Seeds", "Validation OA, %", "mAcc, %", "NLL × 100"]
    for row, runs in _by_row("choices").items():
        figures = (_mean(runs, key) for key in ("oa", "macc", "nll"))
        yield ["none" if row == "plain" else f"`{row}`", str(len(runs)), *figures]


def aerial() -> Iterator[list[str]]:
    yield ["Tiles", "Input", "mIoU, %", "IoU by class, %"]
    for tiles, measured in record.read(record.RESULTS / "aerial.json").items():
        for change, scores in measured["scores"].items():
            each = (
                f"{k} {100 * x:.0f}" for k, x in scores.items() if k not in ("miou", "oa", "ece")
            )
            yield [tiles, change, f"{100 * scores['miou']:.1f}", ", ".join(each)]


def aerial_stability() -> Iterator[list[str]]:
    measured = record.read(record.RESULTS / "aerial.json")
    yield ["Labels changed by", *(f"{tiles}, %" for tiles in measured)]
    for change in next(iter(measured.values()))["changed"]:
        yield [change, *(f"{100 * own['changed'][change]:.3f}" for own in measured.values())]


def retrieval() -> Iterator[list[str]]:
    yield ["`--orientation`", "The original comes first, %", "A query, ms"]
    measured = record.read(record.RESULTS / "retrieval.json")
    for name in ("upright", "any"):
        yield [name, f"{100 * measured[name]['found']:.1f}", f"{measured[name]['query_ms']:.0f}"]


def small_sets() -> Iterator[list[str]]:
    figures = {
        "oa": "OA",
        "forest": "The forest's OA",
        "rarest": "The rarest class",
        "ece": "Calibration error",
    }
    yield ["Row", *(f"{title}, %" for title in figures.values()), "Training, s"]
    for row, runs in _by_row("small_sets").items():
        shown = (_mean(runs, key) if key != "rarest" or row == "skewed" else "" for key in figures)
        yield [f"`{row}`", *shown, f"{statistics.median(run['seconds'] for run in runs):.0f}"]


def unknown_kinds() -> Iterator[list[str]]:
    yield ["Clouds", "Count", "Refused, %"]
    for name, own in record.read(record.RESULTS / "unknown_kinds.json").items():
        yield [name, f"{own['count']:,}", f"{100 * own['refused']:.1f}"]


def _by_row(name: str) -> dict[str, list[dict[str, Any]]]:
    """A file's runs, whose names are a row and a seed."""
    rows: dict[str, list[dict[str, Any]]] = {}
    for key, run in record.read(record.RESULTS / f"{name}.json").items():
        rows.setdefault(key.rpartition("_")[0], []).append(run)
    return rows


TABLES: dict[str, Callable[[], Iterator[list[str]]]] = {
    **{x.__name__: x for x in (accuracy, complexity, choices, aerial, aerial_stability, retrieval)},
    **{x.__name__: x for x in (small_sets, unknown_kinds)},
    **{name: partial(ablation, name) for name in ("block_ablation", "network_ablation")},
    **{name: partial(grid, name) for name in paper.GRIDS},
}
