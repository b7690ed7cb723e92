"""The loss, the metrics and the calibration of predicted classes."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from pc_lnl.types import Tensor

_SURE = 0.98
_PRIOR_DEVIATION = 0.5
"""Of the temperature's logarithm."""


class SmoothedCrossentropy(keras.losses.Loss):
    """DGCNN's loss: the target has `1 - smoothing` on the true class, the rest spread over others.

    Keras's own smoothing spreads it over all the classes, the true one included. The labels are
    what `as_shares` takes, and `class_weights` multiply those shares.
    """

    def __init__(
        self, smoothing: float, class_weights: Sequence[float] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.smoothing, self.class_weights = smoothing, class_weights

    def call(self, labels: Tensor, logits: Tensor) -> Tensor:
        truth = as_shares(labels, logits) * ops.array(self.class_weights or 1, "float32")
        others = ops.sum(truth, axis=-1, keepdims=True) - truth
        target = truth * (1 - self.smoothing) + others * self.smoothing / (logits.shape[-1] - 1)
        return -ops.sum(target * ops.log_softmax(logits), axis=-1)


class _ClassCounts(keras.metrics.Metric):
    """Counts, for each class, its labels, the answers that name it, and those that are right."""

    def __init__(self, num_classes: int, name: str, **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.num_classes = num_classes
        self.correct, self.total, self.guessed = (
            self.add_variable((num_classes,), "zeros", name=name)
            for name in ("correct", "total", "guessed")
        )

    def update_state(self, labels: Tensor, logits: Tensor, sample_weight: Tensor = None) -> None:
        shares = ops.reshape(as_shares(labels, logits), (-1, self.num_classes))
        labelled = ops.sign(ops.sum(shares, axis=-1, keepdims=True))
        truth, guess = (
            labelled * ops.one_hot(ops.ravel(ops.argmax(x, axis=-1)), self.num_classes)
            for x in (shares, logits)
        )
        self.correct.assign_add(ops.sum(truth * guess, axis=0))
        self.total.assign_add(ops.sum(truth, axis=0))
        self.guessed.assign_add(ops.sum(guess, axis=0))

    def class_mean(self, divisors: Tensor) -> Tensor:
        """The mean of `correct / divisors` over the classes that occur."""
        each = ops.divide_no_nan(self.correct, divisors)
        return ops.divide_no_nan(ops.sum(each), ops.sum(ops.sign(self.total)))


class OverallAccuracy(_ClassCounts):
    """OA: the share of the labels that are answered rightly."""

    def __init__(self, num_classes: int, name: str = "oa", **kwargs: Any) -> None:
        super().__init__(num_classes, name, **kwargs)

    def result(self) -> Tensor:
        return ops.divide_no_nan(ops.sum(self.correct), ops.sum(self.total))


class MeanClassAccuracy(_ClassCounts):
    """mAcc: the mean of the accuracies on each class that occurs."""

    def __init__(self, num_classes: int, name: str = "macc", **kwargs: Any) -> None:
        super().__init__(num_classes, name, **kwargs)

    def result(self) -> Tensor:
        return self.class_mean(self.total)


class MeanIoU(_ClassCounts):
    """mIoU: the mean of the intersection over union of each class that occurs."""

    def __init__(self, num_classes: int, name: str = "miou", **kwargs: Any) -> None:
        super().__init__(num_classes, name, **kwargs)

    def result(self) -> Tensor:
        return self.class_mean(self.total + self.guessed - self.correct)


def as_shares(labels: Tensor, logits: Tensor) -> Tensor:
    """Each class's share, in the shape of the logits, from such shares or from class numbers.

    The number -1 gives no class a share.
    """
    labels, logits = ops.convert_to_tensor(labels), ops.convert_to_tensor(logits)
    if len(labels.shape) == len(logits.shape) and labels.shape[-1] != 1:
        return ops.cast(labels, "float32")
    numbers = ops.cast(ops.reshape(labels, ops.shape(logits)[:-1]), "int32")
    return ops.one_hot(numbers, logits.shape[-1], dtype="float32")


def usual_temperature(smoothing: float, num_classes: int) -> float:
    """The divisor of the logits that undoes label smoothing: it lifts a sure answer to 0.98."""

    def lead(probability: float) -> float:
        return math.log(probability / (1 - probability) * (num_classes - 1))

    return lead(min(1 - smoothing, _SURE)) / lead(_SURE)


def fit_temperature(logits: np.ndarray, labels: np.ndarray, usual: float = 1.0) -> float:
    """The most probable divisor of the logits, given the labels and a prior around `usual`.

    The prior decides while there are few labels, which may well all be answered rightly.
    """

    def negative_log_posterior(temperature: float) -> float:
        scaled = logits.astype(np.float64) / temperature
        own = scaled[np.arange(len(labels)), labels]
        surprise = np.sum(np.logaddexp.reduce(scaled, axis=1) - own)
        return float(surprise + (math.log(temperature / usual) / _PRIOR_DEVIATION) ** 2 / 2)

    return float(min(usual * np.geomspace(1 / 8, 8, 301), key=negative_log_posterior))
