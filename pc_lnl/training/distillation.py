"""Labels that carry the answers of trained models."""

import logging

import numpy as np

from pc_lnl.evaluation.sample import Sample
from pc_lnl.inference.loading import load_classifier
from pc_lnl.training.teachers import blend, teacher_files
from tfrecords_tools.records.index import Records
from tfrecords_tools.sources.base import class_key

log = logging.getLogger(__name__)


def soft_labels(teacher: str, records: Records, rows: np.ndarray) -> np.ndarray:
    """`(rows, classes)` shares, in the order of `records.dataset(rows)`.

    The teachers answer for each cloud as it is stored. So they are asked once, and their answer
    holds however training then rotates or damages it.
    """
    answers = []
    for file in teacher_files(teacher):
        log.info("asking the teacher %s", file)
        sample = Sample(load_classifier(file), records, rows)
        ours, theirs = (list(map(class_key, x.class_names)) for x in (records, sample.model))
        shared = sample.probabilities() @ np.equal.outer(theirs, ours) + 1e-9
        answers.append(shared / shared.sum(axis=1, keepdims=True))
    return blend(records.labels[sample.rows], answers)
