"""Cuts windows of a fixed number of points from labelled scenes, in TensorFlow ops."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from pc_lnl.config import ScenePreparation
from pc_lnl.preparation.scenes import prepare

_BLOCK = 4
"""A window is made of upright square blocks, this many cells wide."""

_MOST_PER_CELL = 12
"""A block keeps at most so many points for each occupied cell, so that a window reaches far."""

_MOST_BLOCKS = 4096


class Windows:
    """Holds scenes in memory, block by block, with each block's points in random order.

    Attributes:
        counts: `(blocks, classes)`, how many points of each class a block has.
    """

    def __init__(
        self,
        scenes: Iterable[tuple[np.ndarray, np.ndarray]],
        settings: ScenePreparation,
        num_classes: int,
    ) -> None:
        """Takes pairs of `(n, settings.raw_channels)` rows and their labels."""
        parts = [_in_blocks(*scene, settings, num_classes) for scene in scenes]
        rows, labels, sizes, places, self.counts = map(np.concatenate, zip(*parts, strict=True))
        blocks = np.array([len(part[2]) for part in parts])
        ends = np.repeat(np.cumsum(blocks), blocks)
        self._settings = settings
        self._rows, self._labels = tf.constant(rows), tf.constant(labels)
        self._starts, self._sizes = tf.constant(np.cumsum(sizes) - sizes), tf.constant(sizes)
        self._places = tf.constant(places, tf.float32)
        self._scenes = tf.constant(np.c_[ends - np.repeat(blocks, blocks), ends])

    def around(
        self, block: tf.Tensor, share: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The raw rows and labels of a share of the points in the blocks nearest to one.

        If its scene has too few, they repeat, with the label -1.
        """
        count, (first, end) = self._settings.num_points, tf.unstack(self._scenes[block])
        squares = tf.reduce_sum(tf.square(self._places[first:end] - self._places[block]), axis=1)
        nearest = tf.math.top_k(-squares, tf.minimum(tf.size(squares), _MOST_BLOCKS)).indices
        nearest = tf.cast(nearest, tf.int64) + first
        sizes = tf.gather(self._sizes, nearest)
        draws = tf.random.stateless_uniform((2, tf.size(sizes)), seed)
        taken = tf.cast(tf.cast(sizes, tf.float32) * share + draws[0], tf.int64)
        taken = tf.tensor_scatter_nd_max(tf.minimum(taken, sizes), [[0]], tf.ones(1, tf.int64))
        # Each block gives a run of its points, from a random place on.
        ends = tf.cumsum(taken)
        places = tf.range(count, dtype=tf.int64)
        own = tf.searchsorted(ends, places % ends[-1], side="right")
        skipped = tf.cast(draws[1] * tf.cast(sizes, tf.float32), tf.int64)
        within = (places % ends[-1] + tf.gather(skipped, own)) % tf.gather(sizes, own)
        rows = tf.gather(self._starts, tf.gather(nearest, own)) + within
        labels = tf.where(places < ends[-1], tf.gather(self._labels, rows), -1)
        return tf.cast(tf.gather(self._rows, rows), tf.float64), labels

    def prepared(self, raw: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """A window as the network takes it, on a grid that starts anywhere."""
        size = 64 * self._settings.cell_size  # type: ignore[operator]
        corner = tf.random.stateless_uniform((3,), seed, 0, size, tf.float64)
        return prepare(raw, self._settings, corner)


def cell_numbers(points: np.ndarray, size: float) -> np.ndarray:
    """Numbers the occupied cells of a grid from 0, and gives each point its cell's number."""
    keys = np.zeros(len(points), np.int64)
    for axis in points.T:
        keys = keys * 2**21 + ((axis - axis.min()) / size).astype(np.int64)
    return np.unique(keys, return_inverse=True)[1]


def _in_blocks(
    rows: np.ndarray, labels: np.ndarray, settings: ScenePreparation, num_classes: int
) -> tuple[np.ndarray, ...]:
    """A scene's rows and labels by block, and each block's size, place and class counts."""
    assert settings.cell_size, "the preparation must be fitted to the data"
    xyz = rows[:, :3] - np.median(rows[:, :3], axis=0)
    blocks, cells = (
        cell_numbers(xyz[:, :2], _BLOCK * settings.cell_size),
        cell_numbers(xyz, settings.cell_size),
    )
    order = np.random.default_rng(0).permutation(len(xyz))
    order = order[np.argsort(blocks[order], kind="stable")]
    sizes = np.bincount(blocks)
    starts = np.cumsum(sizes) - sizes
    occupied = np.bincount(blocks, 1 / np.bincount(cells)[cells])
    kept = np.minimum(sizes, np.ceil(_MOST_PER_CELL * occupied).astype(int))
    places = np.stack([np.bincount(blocks, axis) / sizes for axis in xyz.T[:2]], axis=1)
    order = order[np.arange(len(order)) < np.repeat(starts + kept, sizes)]
    pairs = blocks[order] * (num_classes + 1) + labels[order] + 1
    counts = np.bincount(pairs, minlength=len(sizes) * (num_classes + 1)).reshape(len(sizes), -1)
    ordered = np.concatenate([xyz[order], rows[order, 3:]], axis=1, dtype=np.float32)
    return ordered, labels[order].astype(np.int32), kept, places, counts[:, 1:]
