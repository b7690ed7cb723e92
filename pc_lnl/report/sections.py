"""What the reports of both tasks show."""

import json
from collections.abc import Iterator
from pathlib import Path

from pc_lnl.evaluation.metrics import Scores
from pc_lnl.report import figures
from pc_lnl.report.page import Markup, image, section
from pc_lnl.storage.paths import HISTORY_FILE, MODEL_FILE
from tfrecords_tools.errors import as_input_error


def confusion(scores: Scores) -> Markup:
    """The confusion matrix."""
    picture = image(figures.confusion(scores), "confusion matrix")
    return section("Confusion", "A row shows what one class was taken for.", picture)


def training(file: Path) -> Iterator[Markup]:
    """The curves, if the model's file is in its run folder."""
    if file.name == MODEL_FILE and (history := file.with_name(HISTORY_FILE)).exists():
        with as_input_error(history, "is damaged"):
            curves = figures.curves(json.loads(history.read_bytes()))
        explanation = "Label smoothing keeps the loss well above zero."
        yield section("Training", explanation, image(curves, "training curves"))
