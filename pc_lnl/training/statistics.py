"""Batch statistics that fit the weights.

Their moving averages need some fifty steps to forget where they started, and to catch up with the
weights. A short run has too few, so its statistics are measured.
"""

import itertools
from collections.abc import Iterable

import keras
import numpy as np

from pc_lnl.layers.normalisation import MOMENTUM
from pc_lnl.training.callbacks import reseed
from pc_lnl.types import Tensor

SETTLING_STEPS = 100
"""A run with this many steps in an epoch needs no measuring."""

BATCHES, CLOUDS = 12, 200
"""The fewest that they are measured on."""


class AsInTraining(keras.Model):
    """Runs layers as in training, without changing a trainable weight."""

    def __init__(self, stack: list[keras.Layer]) -> None:
        super().__init__()
        self.stack = stack
        self.jit_compile = keras.config.backend() != "tensorflow"

    def call(self, points: Tensor) -> Tensor:
        for layer in self.stack:
            points = layer(points, training=True)
        return points


class StatisticsMeter(AsInTraining):
    """For augmentations that are followed by a network."""

    def measure(self, batches: Iterable[tuple[Tensor, Tensor]], seed: int, count: int) -> None:
        """Sets the network's statistics to their mean over the first `count` batches."""
        reseed(self, [seed])
        learning = (layer for layer in self.stack[-1].layers if layer.trainable)
        statistics, measured = [x for layer in learning for x in layer.non_trainable_weights], []
        for clouds, _ in itertools.islice(batches, count):
            for weight in statistics:
                weight.assign(np.zeros(weight.shape, weight.dtype))
            self.predict_on_batch(clouds)
            measured.append([weight.numpy() / (1 - MOMENTUM) for weight in statistics])
        for weight, *values in zip(statistics, *measured, strict=True):
            weight.assign(np.mean(values, axis=0))
