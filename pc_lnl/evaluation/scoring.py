"""Scores a model on labelled data."""

import logging
from collections.abc import Iterator

import numpy as np

from pc_lnl.evaluation.metrics import Scores
from pc_lnl.loading import load_any
from pc_lnl.predictor import Predictor
from tfrecords_tools.cloud import Cloud
from tfrecords_tools.conversion import open_data
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.progress import progress_bar
from tfrecords_tools.records import Records
from tfrecords_tools.sources.base import class_key

log = logging.getLogger(__name__)


def evaluate(
    model: PathLike | Predictor,
    data: PathLike | Records,
    split: str | None = None,
    up: str | None = None,
    columns: str | None = None,
    skip_bad: bool = False,
) -> Scores:
    """Scores each cloud of a split once. Classes are matched by name.

    Args:
        model: a classifier, a run folder, a saved classifier or an export.
        data: a converted folder, a built-in set's name, or any source.
        split: by default the data's test split or, if it came without one, every cloud that the
            model has not seen. `"all"` takes everything.
        up, columns: how to read a source, if not as the model's training files were read.
        skip_bad: whether to leave out a source's unreadable files instead of refusing.
    """
    model = model if isinstance(model, Predictor) else load_any(model)
    habit = model.preparation
    records = open_data(data, up, columns, skip_bad, usual_up=habit.up, usual_columns=habit.columns)
    digests = set(model.card.seen)
    seen = np.isin(records.units, records.units[[c.digest in digests for c in records.clouds]])
    if split is None and "test" in records.splits and not records.test_was_cut:
        split = "test"
    elif split is None and not digests and (split := records.held_out_split):
        log.info("the model does not list its training clouds: scoring %s, not --split all", split)
    if split is None:
        rows = np.flatnonzero(~seen)
        if len(rows) == 0:
            raise InputError(
                "the model was trained on all these clouds; score them with --split all"
            )
        log.info(
            "scoring the %d of %d clouds that the model did not train on", len(rows), len(seen)
        )
    else:
        rows = records.rows(split)
        if seen[rows].any():
            log.warning("%d of these %d clouds were used in training", seen[rows].sum(), len(rows))
    return score_rows(model, records, rows)


def score_rows(model: Predictor, records: Records, rows: np.ndarray) -> Scores:
    """Scores these rows through `model.predict`, as any user's clouds would go."""
    numbers = {class_key(name): i for i, name in enumerate(model.class_names)}
    names = {records.class_names[label] for label in records.labels[rows]}
    if unknown := sorted(name for name in names if class_key(name) not in numbers):
        raise InputError(
            f"the model has no class {', '.join(unknown)}; it knows {', '.join(model.class_names)}"
        )
    attributes = model.preparation.attributes
    records.require_attributes(attributes, rows)
    truth = []

    def clouds() -> Iterator[Cloud]:
        examples = records.dataset(rows).prefetch(8).as_numpy_iterator()
        with progress_bar() as bar:
            for example in bar.track(examples, len(rows), description="scoring"):
                truth.append(numbers[class_key(records.class_names[example["label"]])])
                points = example["points"].astype(np.float64)
                yield Cloud(points, {name: example[name] for name in attributes})

    guesses = model.predict(clouds(), up="z").argmax(axis=1)
    confusion = np.zeros((len(model.class_names),) * 2, int)
    np.add.at(confusion, (truth, guesses), 1)
    return Scores(model.class_names, confusion)
