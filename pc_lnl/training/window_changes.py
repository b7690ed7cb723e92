"""The augmentations of a window that change its labels too."""

import math

import tensorflow as tf

from pc_lnl.config import ScenePreparation

_Window = tuple[tf.Tensor, tf.Tensor]
"""Rows and their labels, from the window's middle outward."""


def paste(
    window: _Window, other: _Window, rare: tf.Tensor, settings: ScenePreparation, seed: tf.Tensor
) -> _Window:
    """Sets the points of `rare` classes from the middle of another window into this one.

    So a pole is not known by its neighbours. They take the place of this window's rim.
    """
    count = settings.num_points // 3
    (rows, labels), (new_rows, new_labels) = window, (x[:count] for x in other)
    place, origin = _foot(rows[:count]), _foot(new_rows)
    angle, *steps = tf.unstack(tf.random.stateless_uniform((3,), seed, -1, 1, tf.float64))
    cos, sin = tf.cos(angle * math.pi), tf.sin(angle * math.pi)
    rotation = tf.stack([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    place += tf.stack([*steps, 0]) * tf.math.reduce_std(rows[:count, :2] - place[:2])
    parts = [(new_rows[:, :3] - origin) @ rotation + place]
    parts += [new_rows[:, 3:6] @ rotation] if settings.normals else []
    moved = tf.concat([*parts, new_rows[:, 3 * len(parts) :]], axis=1)
    taken = tf.where(tf.reduce_any(new_labels[:, None] == rare, axis=1))
    rim = settings.num_points - 1 - tf.range(tf.shape(taken)[0])[:, None]
    return (
        tf.tensor_scatter_nd_update(rows, rim, tf.gather_nd(moved, taken)),
        tf.tensor_scatter_nd_update(labels, rim, tf.gather_nd(new_labels, taken)),
    )


def without_top(window: _Window, seed: tf.Tensor) -> _Window:
    """Hides the upper part of what stands in a window, as a scanner's narrow view would.

    So a low wall or a hedge is known by its surface, and not taken for a car by its height. The
    hidden points become unlabelled repeats of others.
    """
    rows, labels = window
    heights = rows[:, 2] - _foot(rows)[2]
    share = 0.05 * 12 ** tf.random.stateless_uniform((), seed, dtype=rows.dtype)
    hidden = heights > share * tf.reduce_max(heights)
    kept = tf.where(~hidden)[:, 0]
    repeats = tf.gather(rows, tf.gather(kept, tf.range(tf.size(labels)) % tf.size(kept)))
    return tf.where(hidden[:, None], repeats, rows), tf.where(hidden, -1, labels)


def with_noise(cloud: tf.Tensor, labels: tf.Tensor, share: tf.Tensor, seed: tf.Tensor) -> _Window:
    """Moves a share of the points 4 to 160 cells up or down, as noise that nobody has marked."""
    chances, sides, lengths = tf.unstack(tf.random.stateless_uniform((3, tf.size(labels)), seed))
    noise = chances < share
    rises = tf.where(noise, tf.sign(sides - 0.5) * 4 * 40**lengths, 0)
    return cloud + rises[:, None] * tf.one_hot(2, cloud.shape[-1]), tf.where(noise, -1, labels)


def _foot(rows: tf.Tensor) -> tf.Tensor:
    """The place beneath the points' middle, above the lowest tenth of them."""
    height = -tf.math.top_k(-rows[:, 2], rows.shape[0] // 10 + 1).values[-1:]
    return tf.concat([tf.reduce_mean(rows[:, :2], axis=0), height], axis=0)
