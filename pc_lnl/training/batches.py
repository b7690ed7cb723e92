"""What training asks of a task's input pipeline."""

import abc
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pc_lnl.config import Config
from pc_lnl.distribute.cluster import distributable
from tfrecords_tools.records.index import Records


class Batches(abc.ABC):
    """A task's training batches, from some rows of its records.

    Attributes:
        size: how many clouds an epoch has.
        counts: how many labels each class has.
        outliers: for objects, makes a given number of prepared clouds of no class.
    """

    size: int
    counts: np.ndarray
    outliers: Callable[[int], np.ndarray] | None = None

    def __init__(self, records: Records, rows: np.ndarray, config: Config) -> None:
        self.records, self.config = records, config

    @staticmethod
    @abc.abstractmethod
    def fitted(config: Config, records: Records, rows: np.ndarray, replicas: int) -> Config:
        """Settles what the settings leave to the training rows."""

    @abc.abstractmethod
    def clouds(self, seed: tf.Tensor) -> tf.data.Dataset:
        """An epoch's `(prepared cloud, labels)` pairs, which depend on the seed alone."""

    @abc.abstractmethod
    def held_out(self, rows: np.ndarray) -> tf.data.Dataset:
        """Such pairs for other rows of the records, always the same."""

    def ranges(self) -> dict[str, list[float]]:
        """The ranges of size, colour and intensity to which a model holds new files."""
        return {}

    def numbered(self, epochs: range) -> tf.data.Dataset:
        """These epochs, one after the other. Each depends only on the seed and its number."""
        return self._chain(tf.data.Dataset.range(epochs.start, epochs.stop), len(epochs))

    def ever_new(self) -> tf.data.Dataset:
        """One epoch, and another each time that it is iterated."""
        numbers = tf.data.Dataset.random(self.config.recipe.seed, rerandomize_each_iteration=True)
        return self._chain(numbers.take(1), 1)

    def _chain(self, numbers: tf.data.Dataset, count: int) -> tf.data.Dataset:
        batch_size = min(self.config.recipe.batch_size, self.size)

        def epoch(number: tf.Tensor) -> tf.data.Dataset:
            clouds = self.clouds(number * 2**31 + self.config.recipe.seed + 1)
            return clouds.batch(batch_size, drop_remainder=True)

        length = tf.data.experimental.assert_cardinality(count * (self.size // batch_size))
        return distributable(numbers.flat_map(epoch).apply(length).prefetch(2))


def as_arrays(pairs: tf.data.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """All the clouds and all the labels at once."""
    clouds, labels = next(pairs.batch(len(pairs)).as_numpy_iterator())
    return clouds, labels
