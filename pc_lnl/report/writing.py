"""Scores a model, and lays out the report."""

import os
from pathlib import Path

from pc_lnl.evaluation.choice import open_for
from pc_lnl.inference.classifier import Classifier
from pc_lnl.inference.loading import Trained, load
from pc_lnl.inference.segmenter import Segmenter
from pc_lnl.report import objects, scenes
from pc_lnl.report.page import document
from pc_lnl.report.sections import training
from pc_lnl.storage.paths import model_file
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, atomic
from tfrecords_tools.records.index import Records


def write_report(
    model: PathLike | Trained,
    data: PathLike | Records,
    out: PathLike = "report.html",
    split: str | None = None,
    up: str | None = None,
    columns: str | None = None,
    skip_bad: bool = False,
    classes: PathLike | None = None,
    labels: str | None = None,
) -> Path:
    """Writes one HTML page, which needs no other file. The other arguments are `evaluate`'s.

    >>> pc_lnl.write_report("run", "my_folder", out="report.html")
    """
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(f"--out needs a file name that ends in .html, not {out}")
    if isinstance(model, Classifier | Segmenter):
        trained, curves = model, []
    else:
        trained, curves = load(model), list(training(model_file(model)))
    records = open_for(trained, data, up, columns, skip_bad, classes, labels)
    if isinstance(trained, Segmenter):
        parts = scenes.sections(trained, records, split, curves)
    else:
        parts = objects.sections(trained, records, split, curves)
    names = [x.path if isinstance(x, Records) else x for x in (model, data)]
    title = " on ".join(Path(x).absolute().name for x in names if isinstance(x, str | os.PathLike))
    with atomic(out) as draft:
        draft.write_text(document(title, parts), encoding="utf-8", errors="replace")
    return out
