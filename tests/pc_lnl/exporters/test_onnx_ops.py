"""Each op that we convert or trace in another form, against TensorFlow's own result."""

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from pc_lnl import ops
from pc_lnl.exporters.onnx_file import convert
from pc_lnl.exporters.onnx_substitutes import SUBSTITUTES
from pc_lnl.ops.bits import lowest_with_index
from pc_lnl.ops.substitution import substituted
from pc_lnl.preparation.checks import checked

RANDOM = np.random.default_rng(0)
SIGNED = np.float32([-np.inf, -3, -1e-30, -0.0, 0, 1e-30, 0.5, 3e38, np.inf])
CLOSE_INTEGERS = 2**40 + RANDOM.integers(-20, 20, 100)
CLOSE_FLOATS = 4.5e6 + RANDOM.integers(-20, 20, 100) / 1000
SEGMENTS = np.int32([2, -1, 0, 2, 0, -1])
ROWS = RANDOM.normal(size=(2, 11, 300)).astype("float32")
GRID = (RANDOM.integers(-6, 6, (1, 300, 3)) / 8).astype("float32")
AROUND = np.float32([(y, x) for y in (-2, 0, 1e-12, 1) for x in (-1, -1e-20, 0, 1e-20, 3)]).T


def converted(function, x):
    """`function` in ONNX Runtime. A vector's length is left open."""
    spec = tf.TensorSpec((None,) if x.ndim == 1 else x.shape, x.dtype, "x")

    def named(x):
        return {f"y{i}": y for i, y in enumerate(tf.nest.flatten(function(x)))}

    with substituted(SUBSTITUTES):
        model = convert(tf.function(named, autograph=False).get_concrete_function(spec))
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})


def segments(reduce):
    return lambda x: reduce(x, SEGMENTS, 4)


EXACT = {
    "signbit": (keras.ops.signbit, SIGNED),
    "reshape nothing": (lambda x: tf.reshape(x, (tf.size(x), 3)), np.ones((1, 0, 3))),
    "shift": (lambda x: tf.bitwise.right_shift(x, 16), CLOSE_INTEGERS),
    "nth": (lambda x: tf.raw_ops.NthElement(input=x, n=40), CLOSE_FLOATS),
    "nth from the top": (lambda x: tf.raw_ops.NthElement(input=x, n=3, reverse=True), ROWS),
    "top k of integers": (lambda x: tuple(tf.math.top_k(x, 30)), CLOSE_INTEGERS),
    "select": (lambda x: tf.where(tf.math.is_finite(x), x, 7), np.float32([np.nan, 1, np.inf])),
    "select booleans": (lambda x: tf.where(x > 0, x > 1, x < -1), SIGNED),
    "divide integers": (lambda x: (x // 3, x % 3, x // -3, x % -3), np.arange(-7, 8)),
    "divide floats": (lambda x: (x // 2, x % 2), np.arange(-7, 8) / 2),
    "unique integers": (lambda x: tuple(tf.unique(x)), CLOSE_INTEGERS),
    "unique floats": (lambda x: tuple(tf.unique(x)), CLOSE_FLOATS),
    "unique of one value": (lambda x: tuple(tf.unique(x)), np.ones(3)),
    "unique of nothing": (lambda x: tuple(tf.unique(x)), np.ones(0)),
    "search": (lambda x: tf.searchsorted(tf.sort(x[:30]), x), CLOSE_INTEGERS),
    "inverse": (tf.math.invert_permutation, RANDOM.permutation(9).astype("int32")),
    "roll": (lambda x: (tf.roll(x, -1, -2), tf.roll(x, 13, 1), tf.roll(x, 2, 0)), ROWS),
    "segment max": (segments(tf.math.unsorted_segment_max), RANDOM.normal(size=(6, 2))),
    "segment min": (segments(tf.math.unsorted_segment_min), np.int32([5, 4, 3, 2, 1, 0])),
    "segment sum": (segments(tf.math.unsorted_segment_sum), np.arange(6.0)),
    "max": (lambda x: [tf.reduce_max(x, axis) for axis in (0, 1, 2, (0, 1), (), None)], ROWS),
    "min": (lambda x: [tf.reduce_min(x[:1], axis, keepdims=True) for axis in (0, -2)], ROWS),
    "farthest points": (lambda x: ops.farthest_points(x, 50), GRID),
    "approximate search": (lambda x: ops.approximate_knn(x, x, 6), GRID),
    "exact search": (lambda x: ops.knn(x, x, 6), GRID),
    "exact search among repeats": (lambda x: ops.knn(x, x, 6), np.round(GRID)),
}
ROUNDED = {
    "arctan2": (lambda x: tf.atan2(x[0], x[1]), AROUND),
    "sum": (lambda x: [tf.reduce_sum(x, 1), tf.reduce_sum(x, -2, True), tf.reduce_sum(x, 0)], ROWS),
    "mean": (lambda x: [tf.reduce_mean(x, axis) for axis in (0, 1, 2, None)], ROWS),
    "eigenvectors": (lambda x: ops.eigh_3x3(ops.structure_tensor(x)), GRID.reshape(-1, 10, 3)),
}


@pytest.mark.parametrize("name", EXACT | ROUNDED)
def test_an_op_gives_what_it_gives_in_tensorflow(name):
    function, x = (EXACT | ROUNDED)[name]
    expected = tf.nest.flatten(function(tf.constant(x)))
    for actual, wanted in zip(converted(function, x), expected, strict=True):
        if name in EXACT:
            np.testing.assert_array_equal(actual, wanted.numpy(), strict=True)
        else:
            np.testing.assert_allclose(actual, wanted.numpy(), atol=1e-5, strict=True)


@pytest.mark.parametrize("mask", [3, 1023, 65535])
def test_the_lowest_bits_are_found_without_a_bit_cast_at_every_power_of_two(mask):
    """The values lie a few ties apart, on both sides of the change of exponent."""
    powers = np.float32(2.0 ** np.arange(-70, 122)).view("int32")[:, None, None]
    steps = RANDOM.integers(-2 * mask, 3 * mask, (len(powers), 4, 50), dtype="int32")
    steps[:, :, :3] = [-1, 0, 1]
    values, indices = (powers + steps).view("float32"), np.int32([[2], [0], [3], [1]])

    def lowest(x):
        return lowest_with_index(x, indices, mask)

    np.testing.assert_array_equal(converted(lowest, values)[0], lowest(tf.constant(values)))


def test_a_check_fails_with_the_first_reason_before_its_value_is_used():
    def function(x):
        x = checked(x, {"too few": tf.size(x) > 1, "too low": tf.reduce_sum(x) > 0})
        return tf.gather(x, 1)

    assert converted(function, np.float32([1, 2])) == [2]
    for x, reason in (([-1], "too few"), ([-1, -2], "too low")):
        with pytest.raises(Exception, match=rf"assertion failed: \[{reason}\]"):
            converted(function, np.float32(x))


def test_a_bit_cast_that_is_read_for_more_than_its_sign_is_refused():
    with pytest.raises(NotImplementedError, match="no bit cast"):
        converted(lambda x: tf.bitcast(x, tf.int32) + 1, SIGNED)


def test_a_substitute_ends_with_its_scope():
    x = tf.constant([1.0])
    with substituted({ops.computed_once: lambda x: 2 * x}):
        assert ops.computed_once(x) == 2
    assert ops.computed_once(x) == 1
