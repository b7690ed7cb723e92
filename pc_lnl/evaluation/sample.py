"""The labelled clouds on which a model is scored."""

from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from pc_lnl.evaluation.choice import choose_rows
from pc_lnl.evaluation.metrics import Scores
from pc_lnl.inference.predictor import Outputs, Predictor
from tfrecords_tools.cloud import Cloud
from tfrecords_tools.errors import InputError
from tfrecords_tools.progress import progress_bar
from tfrecords_tools.records.index import Records
from tfrecords_tools.sources.base import class_key


class Sample:
    """Some rows of a data set, matched with a model's classes by name.

    Attributes:
        rows: in the order in which `clouds` gives them.
        labels: each row's class, as the model numbers it.
        seen: for each row, whether the model was trained on it, on a copy or on its group.
    """

    def __init__(self, model: Predictor, records: Records, rows: np.ndarray) -> None:
        numbers = {class_key(name): i for i, name in enumerate(model.class_names)}
        names = {records.class_names[label] for label in records.labels[rows]}
        if unknown := sorted(name for name in names if class_key(name) not in numbers):
            known = ", ".join(model.class_names)
            raise InputError(f"the model has no class {', '.join(unknown)}; it knows {known}")
        records.require_attributes(model.preparation.attributes, rows)
        self.model, self.records = model, records
        order = records.dataset(rows).map(lambda example: example["row"]).batch(len(rows))
        with records.reporting_damage():
            self.rows = next(order.as_numpy_iterator())
        self.seen = np.zeros(len(rows), bool)
        self.labels = np.array(
            [numbers[class_key(records.class_names[label])] for label in records.labels[self.rows]]
        )

    @classmethod
    def open(cls, model: Predictor, records: Records, split: str | None) -> Self:
        """The rows of a split, by default those of `choose_rows`."""
        rows, seen = choose_rows(model, records, split)
        sample = cls(model, records, rows)
        sample.seen = seen[sample.rows]
        return sample

    def clouds(self) -> Iterator[Cloud]:
        """Each cloud once, Z up and in the model's scales."""
        with progress_bar() as bar:
            examples = self.records.examples(self.rows)
            for example in bar.track(examples, len(self.rows), description="scoring"):
                points = example["points"].astype(np.float64)
                attributes = {name: example[name] for name in self.model.preparation.attributes}
                yield self.model.rescaled(Cloud(points, attributes, True, self.records.full_scales))

    def probabilities(self, change: Callable[[Cloud], Cloud] = lambda cloud: cloud) -> np.ndarray:
        """The rows of `outputs`."""
        return self.outputs(change).rows

    def outputs(self, change: Callable[[Cloud], Cloud] = lambda cloud: cloud) -> Outputs:
        """What the model gives for the clouds, as it would for any user's.

        A few outside the training range are scored too. If most are, their scale is wrong.
        """
        raw = (self.model.read(change(cloud), up="z") for cloud in self.clouds())
        probabilities, refusals, _ = outputs = self.model.predict_raw(raw)
        for i, reason in refusals.items():
            if 2 * len(refusals) >= len(self.rows) or np.isnan(probabilities[i]).any():
                raise InputError(f"{self.records.clouds[self.rows[i]].id}: {reason}")
        return outputs

    def score(self, change: Callable[[Cloud], Cloud] = lambda cloud: cloud) -> Scores:
        """Scores the clouds, each after any change."""
        return Scores.of(self.model.class_names, self.labels, self.probabilities(change))

    def score_unseen(self, probabilities: np.ndarray) -> Scores | None:
        """Scores the clouds that the model has not seen, if they are some but not all."""
        if self.seen.all() or not self.seen.any():
            return None
        return Scores.of(self.model.class_names, self.labels[~self.seen], probabilities[~self.seen])
