"""The measures of a set of answers."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

_BINS = 15
_Z = statistics.NormalDist().inv_cdf(0.975)


def interval(right: int, count: int) -> list[float]:
    """Wilson's 95 % interval for the share of right answers, if the answers are independent."""
    middle = (right + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * (right * (count - right) / count + _Z**2 / 4) ** 0.5 / (count + _Z**2)
    return [max(0.0, middle - reach), min(1.0, middle + reach)]


@dataclasses.dataclass(frozen=True)
class Scores:
    """How well a model did.

    Attributes:
        confusion: `[i, j]` counts the clouds of class i that were taken for class j.
        gaps: for 15 equal ranges of probability, the right answers less their probabilities.
    """

    class_names: Sequence[str]
    confusion: np.ndarray = dataclasses.field(repr=False)
    gaps: np.ndarray = dataclasses.field(repr=False)

    @classmethod
    def of(cls, class_names: Sequence[str], labels: np.ndarray, probabilities: np.ndarray) -> Self:
        """Scores `(clouds, classes)` probabilities against the true classes' numbers."""
        guesses, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        size = len(class_names)
        confusion = np.bincount(labels * size + guesses, minlength=size**2).reshape(size, size)
        ranges = np.minimum(np.ceil(confidence * _BINS).astype(int), _BINS)
        gaps = np.bincount(ranges, (guesses == labels) - confidence, _BINS + 1)
        return cls(class_names, confusion, gaps)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The scores of several sets of answers together."""
        confusion, gaps = (np.sum([getattr(x, k) for x in parts], 0) for k in ("confusion", "gaps"))
        return cls(parts[0].class_names, confusion, gaps)

    @property
    def ece(self) -> float:
        """The expected calibration error: how far the answers' probability is from their accuracy,
        averaged over the ranges of probability by the answers in each."""
        return float(np.abs(self.gaps).sum() / self.count)

    @property
    def count(self) -> int:
        """How many clouds were scored."""
        return int(self.confusion.sum())

    @property
    def oa(self) -> float:
        """Overall accuracy."""
        return float(self.confusion.trace() / self.count)

    @property
    def oa_interval(self) -> list[float]:
        """The 95 % interval of the overall accuracy."""
        return interval(int(self.confusion.trace()), self.count)

    @property
    def macc(self) -> float:
        """The mean of the accuracies on each class that occurs."""
        return float(np.mean([figures["accuracy"] for figures in self.per_class.values()]))

    @property
    def weighted_f1(self) -> float:
        """The mean of the classes' F1 scores, weighted by how many clouds each has."""
        return sum(c["f1"] * c["count"] for c in self.per_class.values()) / self.count

    @property
    def per_class(self) -> dict[str, dict[str, Any]]:
        """For each class that occurs: its count, accuracy, F1 score and most common mistake."""
        true, guessed = self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        right = self.confusion.diagonal()
        wrong = self.confusion - np.diag(right)
        return {
            self.class_names[i]: {
                "count": int(true[i]),
                "accuracy": float(right[i] / true[i]),
                "f1": float(2 * right[i] / (true[i] + guessed[i])),
                "interval": interval(int(right[i]), int(true[i])),
                "taken_for": self.class_names[wrong[i].argmax()] if wrong[i].any() else None,
                "taken_for_count": int(wrong[i].max()),
            }
            for i in np.flatnonzero(true).tolist()
        }

    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        keys = ("oa", "oa_interval", "macc", "weighted_f1", "ece", "count", "per_class")
        return {key: getattr(self, key) for key in keys}
