"""The measures, all from one confusion matrix."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Scores:
    """`confusion[i, j]` counts the clouds of class i that were taken for class j."""

    class_names: Sequence[str]
    confusion: np.ndarray = dataclasses.field(repr=False)

    @property
    def count(self) -> int:
        """How many clouds were scored."""
        return int(self.confusion.sum())

    @property
    def oa(self) -> float:
        """Overall accuracy."""
        return float(self.confusion.trace() / self.count)

    @property
    def macc(self) -> float:
        """The mean of the accuracies on each class that occurs."""
        return float(np.mean([figures["accuracy"] for figures in self.per_class.values()]))

    @property
    def weighted_f1(self) -> float:
        """The mean of the classes' F1 scores, weighted by how many clouds each has."""
        return sum(c["f1"] * c["count"] for c in self.per_class.values()) / self.count

    @property
    def per_class(self) -> dict[str, dict[str, float]]:
        """The count, accuracy and F1 score of each class that occurs."""
        true, guessed, right = (
            self.confusion.sum(1),
            self.confusion.sum(0),
            self.confusion.diagonal(),
        )
        return {
            self.class_names[i]: {
                "count": int(true[i]),
                "accuracy": float(right[i] / true[i]),
                "f1": float(2 * right[i] / (true[i] + guessed[i])),
            }
            for i in np.flatnonzero(true).tolist()
        }

    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        return {
            key: getattr(self, key) for key in ("oa", "macc", "weighted_f1", "count", "per_class")
        }
