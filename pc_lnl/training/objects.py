"""tf.data from TFRecords to batches of prepared objects."""

import dataclasses
import functools
import logging

import numpy as np
import tensorflow as tf

from pc_lnl.config import Config, Fast
from pc_lnl.preparation.objects import prepare, subsample
from pc_lnl.preparation.ranges import measure_ranges
from pc_lnl.training.batches import Batches, as_arrays
from pc_lnl.training.distillation import soft_labels
from pc_lnl.training.outliers import outliers
from tfrecords_tools.records.index import Records

log = logging.getLogger(__name__)

_POOL = 2
"""A dense cloud keeps this many times the network's points, and each epoch draws from them."""

LARGE_SET = 2000
"""Training clouds from which a set needs no help, and its alignment counts as a convention."""

_SKEW = 3
"""A smaller set is balanced if one class has this many times the clouds of another."""


def prepared(
    records: Records, rows: np.ndarray, config: Config, training: bool = False
) -> tf.data.Dataset:
    """`(points, label)` pairs, each row once, in a fixed order."""
    records.require_attributes(config.preparation.attributes, rows)
    settings, full_colour = config.preparation, records.full_scales.get("colour", 1.0)
    pool_size = _POOL * settings.num_points if training else None

    def pair(example: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        example = example | {"colour": example["colour"] / full_colour}
        raw = tf.concat([example[key] for key in ("points", *settings.attributes)], axis=1)
        return prepare(tf.cast(raw, tf.float64), settings, pool_size), example["label"]

    return records.dataset(rows).map(pair, tf.data.AUTOTUNE)


class Objects(Batches):
    """Each object once in an epoch. The records are prepared once, and then held in memory."""

    def __init__(self, records: Records, rows: np.ndarray, config: Config) -> None:
        super().__init__(records, rows, config)
        self.size = len(rows)
        self.counts = records.class_counts[rows].sum(axis=0)
        self.outliers = functools.partial(outliers, num_points=config.preparation.num_points)
        self._pools = prepared(records, rows, config, training=True).cache()
        if config.recipe.teacher:
            shares = tf.data.Dataset.from_tensor_slices(
                soft_labels(config.recipe.teacher, records, rows)
            )
            self._pools = tf.data.Dataset.zip(self._pools.map(lambda points, _: points), shares)

    @staticmethod
    def fitted(config: Config, records: Records, rows: np.ndarray, replicas: int) -> Config:
        records.require_attributes(config.preparation.attributes, rows)
        may_shrink_batch = "batch_size" not in {*config.given, *config.kept}
        recipe, network = (
            config.recipe.fitted(len(rows), replicas, may_shrink_batch),
            config.network,
        )
        if recipe.balance is None:
            counts = np.unique(records.labels[rows], return_counts=True)[1]
            skewed = len(rows) < LARGE_SET and counts.max() >= _SKEW * counts.min()
            recipe = dataclasses.replace(recipe, balance=bool(skewed))
        if isinstance(network, Fast) and network.pose is None:
            pose = "principal" if recipe.orientation == "any" else _pose_for(records, rows)
            network = dataclasses.replace(network, pose=pose)
        return dataclasses.replace(config, network=network, recipe=recipe)

    def clouds(self, seed: tf.Tensor) -> tf.data.Dataset:
        def draw(place: tf.Tensor, pool: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, ...]:
            count = self.config.preparation.num_points
            return subsample(pool[0], count, seed=tf.stack([seed, place])), pool[1]

        # A buffer that is one too large reads the cache to its end, which completes it.
        first_seed = self.config.recipe.seed
        shuffled = _shuffled(self._pools, self.size + 1, first_seed, seed % (2**31 - 1))
        return shuffled.enumerate().map(draw)

    def held_out(self, rows: np.ndarray) -> tf.data.Dataset:
        return prepared(self.records, rows, self.config)

    def ranges(self) -> dict[str, list[float]]:
        return measure_ranges(self._pools, self.config.preparation)


def alignment(clouds: np.ndarray) -> float:
    """1 if all the clouds' long horizontal axes are parallel or square; near 0 at any heading."""
    plan = clouds[..., 0] + 1j * clouds[..., 1]
    # The mean square points to twice the long axis's angle, and is short for a round cloud.
    moments = np.mean((plan - plan.mean(axis=1, keepdims=True)) ** 2, axis=1)
    lengths = np.abs(moments) + 1e-12
    return float(np.abs(np.sum(moments**2 / lengths)) / lengths.sum())


def _pose_for(records: Records, rows: np.ndarray) -> str:
    if len(rows) < LARGE_SET:
        return "standard"
    clouds, _ = as_arrays(prepared(records, rows[:: len(rows) // 256], Config.from_options({})))
    if alignment(clouds) < 0.5:
        return "standard"
    log.info("the shapes are aligned, and the model will expect that; see --pose")
    return "given"


def _shuffled(data: tf.data.Dataset, buffer: int, seed: int, seed2: tf.Tensor) -> tf.data.Dataset:
    """`Dataset.shuffle` would mix in the global seed, and fail on a tensor if that is 0."""
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(data),
        buffer_size=buffer,
        seed=seed,
        seed2=seed2,
        output_types=[spec.dtype for spec in data.element_spec],
        output_shapes=[spec.shape for spec in data.element_spec],
        reshuffle_each_iteration=False,
    )
    return tf.data.experimental.from_variant(variant, data.element_spec)
