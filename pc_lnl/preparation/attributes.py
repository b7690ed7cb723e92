"""Brings what a point carries besides its position to one scale."""

from collections.abc import Iterator

import tensorflow as tf

from pc_lnl.config import Preparation, Scales
from tfrecords_tools.conventions import SCENE_ATTRIBUTES


def standard_attributes(
    columns: tf.Tensor, settings: Preparation, scales: Scales
) -> Iterator[tf.Tensor]:
    """Each attribute in turn: normals of unit length, colours from 0 to 1, returns as signs."""
    for name in settings.attributes:
        width = len(SCENE_ATTRIBUTES[name])
        values, columns = columns[:, :width], columns[:, width:]
        if name == "normals":
            values = tf.math.l2_normalize(values, axis=1)
        elif name == "colour":
            # Colours of a declared depth are fractions by now. For the others, go by the values.
            top = tf.reduce_max(values)
            full = tf.where(top <= scales.highest_8_bit_colour, 255, 65535)
            values /= tf.cast(tf.where(top <= 1, 1, full), tf.float64)
        elif name == "returns":
            values = _first_and_last(values[:, :1], values[:, 1:])
        yield values


def _first_and_last(number: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Whether each point is its pulse's first return, and its last: 1, -1, or 0 if unknown.

    Files that know nothing of returns call every point the only one.
    """
    known = (count > 0) & tf.reduce_any(count > 1)
    signs = 2 * tf.cast(tf.concat([number <= 1, number >= count], axis=1), number.dtype) - 1
    return tf.where(known, signs, 0)
