"""Refuses bad input from inside a graph."""

import tensorflow as tf

from pc_lnl.ops.substitution import substitutable


@substitutable
def checked(x: tf.Tensor, conditions: dict[str, tf.Tensor]) -> tf.Tensor:
    """Returns `x` once each condition holds, and otherwise fails with the condition's text."""
    for reason, holds in conditions.items():
        with tf.control_dependencies([tf.debugging.Assert(holds, [reason])]):
            x = tf.identity(x)
    return x
