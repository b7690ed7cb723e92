"""Opens the labelled data on which a model is scored, and chooses its rows."""

import logging

import numpy as np

from pc_lnl.inference.model import Model
from tfrecords_tools.conversion import open_data
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.records.index import Records

log = logging.getLogger(__name__)


def open_for(
    model: Model,
    data: PathLike | Records,
    up: str | None,
    columns: str | None,
    skip_bad: bool,
    classes: PathLike | None,
    labels: str | None,
) -> Records:
    """Reads data as the model's training files were read, unless told otherwise."""
    card = model.card
    return open_data(
        data,
        up,
        columns,
        skip_bad,
        defaults=card.conventions,
        task=card.task,
        classes=classes,
        labels=labels,
        default_classes=card.classes,
    )


def choose_rows(model: Model, records: Records, split: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows to score and, for all the rows of the records, whether the model has seen them."""
    seen = model.card.seen.mask(records)
    split = split or _usual_split(records, lists_its_clouds=bool(model.card.seen))
    return records.rows(split) if split else _unseen_rows(seen), seen


def _usual_split(records: Records, lists_its_clouds: bool) -> str | None:
    """A given test split. Otherwise none, if the model can tell which clouds it has seen."""
    if "test" in records.splits and not records.test_was_cut:
        return "test"
    if lists_its_clouds or not records.held_out_split:
        return None
    split = records.held_out_split
    log.info("the model does not list its training clouds: scoring %s, not --split all", split)
    return split


def _unseen_rows(seen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(~seen)
    if len(rows) == 0:
        raise InputError("the model was trained on all these clouds; score them with --split all")
    log.info("scoring the %d of %d clouds that the model did not train on", len(rows), len(seen))
    return rows
