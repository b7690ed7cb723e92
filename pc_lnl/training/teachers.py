"""The models that a `teacher` setting names, and the labels that their answers make."""

import functools
import operator
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pc_lnl.storage.card import read_card
from pc_lnl.storage.paths import MODEL_FILE, RUN_FILE, model_file
from tfrecords_tools.records.seen import Seen

_OWN_SHARE = 0.5


def teacher_files(teacher: str) -> list[Path]:
    """One model's file, or those of a folder of runs."""
    folder = Path(teacher)
    runs = () if (folder / MODEL_FILE).exists() else sorted(folder.glob(f"*/{RUN_FILE}"))
    return [model_file(run.parent) for run in runs] or [model_file(teacher)]


def seen_by(teacher: str) -> Seen:
    """The clouds that the teachers were trained on, which have a say in their student too."""
    return functools.reduce(operator.or_, (read_card(x).seen for x in teacher_files(teacher)))


def blend(labels: np.ndarray, answers: Sequence[np.ndarray]) -> np.ndarray:
    """`(clouds, classes)` shares: half each cloud's own label, half the teachers' mean answer."""
    own = np.eye(answers[0].shape[1])[labels]
    return (_OWN_SHARE * own + (1 - _OWN_SHARE) * np.mean(answers, axis=0)).astype(np.float32)
