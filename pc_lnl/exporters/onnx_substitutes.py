"""The forms in which a few small functions are traced for ONNX. Each gives the same results.

ONNX has no assertions and, in the operator set that we write, cannot read a float's bits.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from pc_lnl.layers import interaction
from pc_lnl.ops import bits, fusing, neighbours, sampling
from pc_lnl.ops.substitution import Substitutes
from pc_lnl.preparation import checks

_SMALLEST = 2.0**-80
"""Smaller values count as this one. No two prepared points are so near, unless they coincide."""


def _checked(x: tf.Tensor, conditions: dict[str, tf.Tensor]) -> tf.Tensor:
    """tf2onnx drops assertions. It keeps `Print`, of which `onnx_handlers` makes a check."""
    for reason, holds in conditions.items():
        x = tf.raw_ops.Print(input=x, data=[holds], message=reason)
    return x


def _lowest_with_index(values: tf.Tensor, indices: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Works out the bits of the minima alone, then the lowest index that ties with each."""
    lowest = tf.maximum(tf.reduce_min(values, axis=1, keepdims=True), _SMALLEST)
    step = _float_step(lowest)
    # A float is a whole number of steps, whose leading bit adds one to the exponent's field.
    exponent = tf.cast(tf.math.log(step) * (1 / math.log(2)) + 149.5, tf.int32)
    pattern = exponent * 2**23 + tf.cast(lowest / step, tf.int32)
    dropped = tf.bitwise.bitwise_and(pattern, mask)
    last_tie = lowest + step * tf.cast(mask - dropped, tf.float32)
    # This is at most 0 for a tie, and above every index for any other value.
    excess = (values - last_tie) * (tf.cast(mask + 1, tf.float32) / step)
    winners = tf.reduce_min(tf.maximum(excess, tf.cast(indices, tf.float32)), axis=1)
    return tf.squeeze(pattern - dropped, axis=1) + tf.cast(winners, tf.int32)


def _float_step(x: tf.Tensor) -> tf.Tensor:
    """The distance from a positive float32 to the next one."""
    # This is more than half a step and at most one and a half, so the sum rounds to the next float.
    return (x + x * (2.0**-24 * (1 + 2.0**-10))) - x


def _distances_in(points: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
    """The squares as floats, for the one cloud that an export runs at a time."""
    cloud = tf.squeeze(points, axis=0)
    axes, table = tf.transpose(cloud), cloud[:, :, None]
    return lambda index: tf.reduce_sum(tf.square(axes - tf.gather(table, index)), axis=1)


def _farthest(gaps: tf.Tensor) -> tf.Tensor:
    """Keras's `argmax` of floats spends ten more ops on negative zeros."""
    return tf.argmax(gaps, axis=1, output_type=tf.int32)


def _level_below(scores: tf.Tensor, bound: tf.Tensor) -> tf.Tensor:
    """ONNX Runtime takes a maximum ten times as quickly as it selects."""
    return tf.maximum(scores, bound - (1e-6 * tf.abs(bound) + _SMALLEST))


SUBSTITUTES: Substitutes = {
    checks.checked: _checked,
    bits.lowest_with_index: _lowest_with_index,
    sampling.distances_in: _distances_in,
    sampling.farthest: _farthest,
    neighbours.level_below: _level_below,
    fusing.computed_once: lambda x: x,
    interaction.cloud_by_cloud: lambda function, batch: function(batch),
}
