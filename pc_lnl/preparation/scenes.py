"""The one function that turns a scene, or a window of one, into a network's input."""

import math

import tensorflow as tf

from pc_lnl.config import Scales, ScenePreparation
from pc_lnl.models.pyramid import TOP_CELL
from pc_lnl.preparation.attributes import standard_attributes

_STEPS = 256
"""Positions are rounded to so many steps in a cell, which float32 holds exactly."""

_FARTHEST = 2**18
"""In cells. A stray beyond it moves in, so that every cell can be numbered."""


def prepare(
    cloud: tf.Tensor,
    settings: ScenePreparation,
    corner: tf.Tensor | None = None,
    scales: Scales | None = None,
) -> tf.Tensor:
    """Counts positions in cells, from a corner of one of the largest cells near their middle.

    Args:
        cloud: `(n, settings.raw_channels)` float64, finite, Z up.
        settings: the cell size and the attributes.
        corner: where the grid of cells starts; by default the cloud's lowest corner. All the
            windows of a scene share the scene's, so that they agree on its cells.
        scales: those of a model's training data, which settle the depth of dark colours.

    Returns:
        `(n, settings.channels)` float32, a row for each row of `cloud`.
    """
    assert settings.cell_size, "the preparation must be fitted to the data"
    axes = []
    for i in range(3):
        axis = cloud[:, i]
        axis -= tf.reduce_min(axis) if corner is None else corner[i]
        # An irrational offset keeps round coordinates off the steps' borders.
        axis = tf.floor(axis * (_STEPS / settings.cell_size) + 1 / math.e) / _STEPS
        axis -= TOP_CELL * tf.round(tf.reduce_mean(axis) / TOP_CELL)
        axes.append(tf.clip_by_value(axis, -_FARTHEST, _FARTHEST)[:, None])
    columns = tf.where(tf.math.is_finite(cloud[:, 3:]), cloud[:, 3:], 0)
    parts = [*axes, *standard_attributes(columns, settings, scales or Scales())]
    return tf.concat([tf.cast(part, tf.float32) for part in parts], axis=1)
