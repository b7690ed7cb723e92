"""Labels that carry the answers of trained models."""

import functools
import logging
import operator
from pathlib import Path

import numpy as np

from pc_lnl.evaluation.sample import Sample
from pc_lnl.inference.loading import load_classifier
from pc_lnl.storage.card import read_card
from pc_lnl.storage.paths import MODEL_FILE, RUN_FILE, model_file
from tfrecords_tools.records.index import Records
from tfrecords_tools.records.seen import Seen
from tfrecords_tools.sources.base import class_key

log = logging.getLogger(__name__)

_OWN_SHARE = 0.5


def soft_labels(teacher: str, records: Records, rows: np.ndarray) -> np.ndarray:
    """`(rows, classes)` shares, in the order of `records.dataset(rows)`.

    Half is the cloud's own label, and half the teachers' mean answer to the cloud as it is stored.
    So they are asked once, and their answer holds however training then rotates or damages it.
    """
    answers = []
    for file in _teachers(teacher):
        log.info("asking the teacher %s", file)
        sample = Sample(load_classifier(file), records, rows)
        ours, theirs = (list(map(class_key, x.class_names)) for x in (records, sample.model))
        shared = sample.probabilities() @ np.equal.outer(theirs, ours) + 1e-9
        answers.append(shared / shared.sum(axis=1, keepdims=True))
    own = np.eye(len(records.class_names))[records.labels[sample.rows]]
    return (_OWN_SHARE * own + (1 - _OWN_SHARE) * np.mean(answers, axis=0)).astype(np.float32)


def seen_by(teacher: str) -> Seen:
    """The clouds that the teachers were trained on, which have a say in their student too."""
    return functools.reduce(operator.or_, (read_card(file).seen for file in _teachers(teacher)))


def _teachers(name: str) -> list[Path]:
    folder = Path(name)
    runs = () if (folder / MODEL_FILE).exists() else sorted(folder.glob(f"*/{RUN_FILE}"))
    return [model_file(run.parent) for run in runs] or [model_file(name)]
