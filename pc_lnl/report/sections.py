"""What the reports of both tasks show."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pc_lnl.evaluation.metrics import Scores
from pc_lnl.report import figures
from pc_lnl.report.page import Markup, image, section
from pc_lnl.storage.paths import HISTORY_FILE, MODEL_FILE
from tfrecords_tools.errors import as_input_error


def confusion(scores: Scores) -> Markup:
    """The confusion matrix."""
    picture = image(figures.confusion(scores), "confusion matrix")
    return section("Confusion", "A row shows what one class was taken for.", picture)


def rival(scores: Scores, name: str) -> str:
    """The class that this one is most often taken for, and how often."""
    number = list(scores.class_names).index(name)
    others = np.where(np.arange(len(scores.class_names)) == number, 0, scores.confusion[number])
    return f"{scores.class_names[int(others.argmax())]} ({others.max():,})" if others.any() else ""


def training(file: Path) -> Iterator[Markup]:
    """The curves, if the model's file is in its run folder."""
    if file.name == MODEL_FILE and (history := file.with_name(HISTORY_FILE)).exists():
        with as_input_error(history, "is damaged"):
            curves = figures.curves(json.loads(history.read_bytes()))
        explanation = "Label smoothing keeps the loss well above zero."
        yield section("Training", explanation, image(curves, "training curves"))
