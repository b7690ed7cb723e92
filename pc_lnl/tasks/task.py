"""What the training loop asks of a task."""

import abc
import dataclasses
from typing import ClassVar

import keras
import numpy as np

from pc_lnl.config import Config, Network
from pc_lnl.models.backbone import build_backbone
from pc_lnl.tasks.objectives import SmoothedCrossentropy, fit_temperature, usual_temperature
from pc_lnl.types import Tensor

_CALIBRATION_LABELS = 100_000
"""More add nothing to the calibration."""


@dataclasses.dataclass(frozen=True)
class Task(abc.ABC):
    """A kind of prediction, with the settings and the number of classes of one run."""

    config: Config
    num_classes: int

    score: ClassVar[str]
    """The name of the metric by which models are ranked."""

    @staticmethod
    @abc.abstractmethod
    def head(outputs: dict[str, Tensor], network: Network) -> Tensor:
        """What the last layer reads, given a backbone's outputs."""

    @abc.abstractmethod
    def metrics(self) -> list[keras.Metric]:
        """What training shows besides the loss."""

    @abc.abstractmethod
    def weight_power(self) -> float:
        """The loss weighs each class by its count to this power."""

    @classmethod
    def build(cls, network: Network, num_classes: int, channels: int, normals: bool) -> keras.Model:
        """An untrained backbone with this task's head."""
        backbone = build_backbone(channels=channels, normals=normals, **vars(network))
        points = keras.Input((None, channels), name="points")
        last = keras.layers.Dense(num_classes, dtype="float32", name="logits")
        return keras.Model(points, last(cls.head(backbone(points), network)), name=network.model)

    def build_network(self) -> keras.Model:
        """`build` with the run's settings."""
        inputs = self.config.preparation
        return self.build(self.config.network, self.num_classes, inputs.channels, inputs.normals)

    def loss(self, counts: np.ndarray | None = None) -> keras.Loss:
        """Given each class's count of training labels, their weights have a mean of 1."""
        weights = None
        if counts is not None and self.weight_power():
            weights = np.maximum(counts, 1.0) ** self.weight_power()
            weights = (weights * counts.sum() / (weights @ counts)).tolist()
        return SmoothedCrossentropy(self.config.recipe.label_smoothing, weights)

    def temperature(
        self, network: keras.Model, validation: tuple[np.ndarray, np.ndarray] | None
    ) -> float:
        """The divisor of the logits that calibrates a network, on any validation data."""
        usual = usual_temperature(self.config.recipe.label_smoothing, self.num_classes)
        if validation is None:
            return usual
        points, labels = validation
        known = np.flatnonzero(labels >= 0)
        network.jit_compile = keras.config.backend() != "tensorflow"
        logits = network.predict(points, self.config.recipe.batch_size, 0)
        rows = known[:: len(known) // _CALIBRATION_LABELS + 1]
        return fit_temperature(
            logits.reshape(-1, self.num_classes)[rows], labels.ravel()[rows], usual
        )
