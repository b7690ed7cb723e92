"""Prints results as tables, CSV or JSON."""

import csv
import dataclasses
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from pc_lnl.evaluation.phrases import rival, span

if TYPE_CHECKING:
    from pc_lnl.inference.files import Answer

_MEASURES = {"oa": "OA", "macc": "mAcc", "weighted_f1": "weighted F1"}


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_json(value: Any) -> None:
    """Prints one JSON value."""
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Aligns columns without ever cutting or wrapping a cell."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (x + " " * (width - cell_len(x)) for x, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())


def print_scores(summary: Mapping[str, Any]) -> None:
    """Prints `Scores.summary()`."""
    if "miou" in summary:
        return _print_scene_scores(summary)
    rows = [
        (
            name,
            figures["count"],
            f"{figures['accuracy']:.1%}",
            span(figures["interval"]),
            f"{figures['f1']:.3f}",
            rival(figures),
        )
        for name, figures in summary["per_class"].items()
    ]
    print_table(
        [("class", "clouds", "accuracy", "95% interval", "F1", "most often taken for"), *rows]
    )
    print(f"\n{_measures(summary)} on {summary['count']} clouds")
    print(f"95% interval of the overall accuracy: {span(summary['oa_interval'])}")
    print(f"expected calibration error {summary['ece']:.3f}")
    if summary.get("refused") is not None:
        print(f"predict would take {summary['refused']:.1%} of these clouds for unknown kinds")
    if summary.get("seen"):
        print(f"{summary['seen']} of these clouds were used in training")
    if "unseen" in summary:
        print(f"without those: {_measures(summary['unseen'])}")
    if "voted" in summary:
        print(f"with voting: {_measures(summary['voted'])}")
    if "corruptions" in summary:
        _print_robustness(summary)


def _print_scene_scores(summary: Mapping[str, Any]) -> None:
    rows = [
        (name, f"{own['count']:,}", f"{own['iou']:.1%}", f"{own['accuracy']:.1%}", rival(own))
        for name, own in summary["per_class"].items()
    ]
    print_table([("class", "points", "IoU", "found", "most often taken for"), *rows])
    print(f"\nmIoU {summary['miou']:.2%}, OA {summary['oa']:.2%} on {summary['count']:,} points")
    print(f"expected calibration error {summary['ece']:.3f}")
    if summary["seen"]:
        print(f"{summary['seen']:,} of these points were used in training")
    if unseen := summary.get("unseen"):
        print(f"without those: mIoU {unseen['miou']:.2%}, OA {unseen['oa']:.2%}")


def _print_robustness(summary: Mapping[str, Any]) -> None:
    print(f"OA at random headings {summary['oa_at_random_headings']:.2%}\n")
    known = summary["mce"] is not None
    rows = [["corruption", "level 1", "2", "3", "4", "5", "mean OA", "CE" * known]]
    for kind, figures in summary["corruptions"].items():
        accuracies = (f"{oa:.1%}" for oa in (*figures["levels"], figures["oa"]))
        rows.append([kind, *accuracies, f"{figures['ce']:.3f}" if known else ""])
    print_table(rows)
    if known:
        print(f"\nmCE {summary['mce']:.3f}, on clouds corrupted here, not ModelNet-C's own files")


def print_folds(summary: Mapping[str, Any]) -> None:
    """Prints the summary of a cross-validation."""
    rows = [
        (name, figures["count"], *(_measure(figures, key) for key in _MEASURES))
        for name, figures in (*summary["folds"].items(), ("mean", summary))
    ]
    print_table([("fold", "clouds", *_MEASURES.values()), *rows])


def print_trials(summary: Mapping[str, Any]) -> None:
    """Prints the summary of a search."""
    trials = summary["trials"]
    key, title = ("val_miou", "mIoU") if "val_miou" in trials[0] else ("val_oa", "OA")
    rows = [
        (*t["values"].values(), t["epochs"], f"{t[key]:.1%}", f"{t['latency_ms']:.2f}")
        for t in trials
        if not t["error"]
    ]
    print_table([(*summary["best"], "epochs", f"validation {title}", "ms per cloud"), *rows])
    for trial in trials:
        if trial["error"]:
            print(printable(f"failed: {_inline(trial['values'])}: {trial['error']}"))


def print_facts(facts: Mapping[str, Any]) -> None:
    """Prints what `inspect` found."""
    plain = {k: v for k, v in facts.items() if k not in ("classes", "problems")}
    print_table([(key.replace("_", " "), _inline(value)) for key, value in plain.items()])
    if "classes" in facts:
        rows = [
            (name, *(f"{x:.1%}" if isinstance(x, float) else x for x in amounts.values()))
            for name, amounts in facts["classes"].items()
        ]
        print()
        print_table([("class", *facts["splits"]), *rows])
    print()
    problems = [f"problem: {printable(problem)}" for problem in facts["problems"]]
    print("\n".join(problems) or "no problems found")


def print_answers(answers: Sequence["Answer"], form: str) -> None:
    """Prints predictions as `"table"`, `"csv"` or `"json"`."""
    if form == "json":
        print_json([dataclasses.asdict(answer) for answer in answers])
    elif form == "csv":
        places = range(1, max((len(answer.top) for answer in answers), default=0) + 1)
        ranked = [f"{column}_{place}" for place in places for column in ("class", "probability")]
        box = [prefix + axis for prefix in ("", "min_", "max_") for axis in "xyz"]
        _print_csv([["file", "label", "probability", *ranked, *box, "novelty"]])
        for a in answers:
            place = map(Decimal, map(repr, [*a.centre, *a.box["min"], *a.box["max"]]))
            top = [value for entry in a.top for value in entry.values()]
            novelty = "" if a.novelty is None else a.novelty
            _print_csv([[a.file, a.label, a.probability, *top, *place, novelty]])
    else:
        rows = [(a.file, a.label, _own_probability(a), _others(a)) for a in answers]
        then = "then" if any(row[3] for row in rows) else ""
        print_table([("file", "label", "probability", then), *rows])


def print_matches(found: Mapping[str, Sequence[Any]], form: str) -> None:
    """Prints each query's matches as `"table"`, `"csv"` or `"json"`."""
    rows = [
        (file, str(rank), match.file, match.similarity)
        for file, matches in found.items()
        for rank, match in enumerate(matches, 1)
    ]
    header = ("file", "rank", "match", "similarity")
    if form == "json":
        print_json([{"file": k, "matches": [vars(x) for x in own]} for k, own in found.items()])
    elif form == "csv":
        _print_csv([header, *rows])
    else:
        print_table([header, *((*row[:3], f"{row[3]:.3f}") for row in rows)])


def _print_csv(rows: Iterable[Iterable[str | float | Decimal]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)


def _own_probability(answer: "Answer") -> str:
    """An unknown object has none. Its nearest classes follow, with theirs."""
    return f"{answer.probability:.1%}" if answer.label == answer.top[0]["label"] else ""


def _others(answer: "Answer") -> str:
    others = (entry for entry in answer.top if entry["label"] != answer.label)
    return ", ".join(f"{entry['label']} {entry['probability']:.1%}" for entry in others)


def _csv_cell(value: str | float | Decimal) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    if not isinstance(value, str):
        return f"{value:f}"  # six places of a float, and all those of a coordinate
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _measures(figures: Mapping[str, Any]) -> str:
    return ", ".join(f"{title} {_measure(figures, key)}" for key, title in _MEASURES.items())


def _measure(figures: Mapping[str, Any], key: str) -> str:
    return f"{figures[key]:.3f}" if key == "weighted_f1" else f"{figures[key]:.2%}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {item}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_inline, value)) or "none"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
