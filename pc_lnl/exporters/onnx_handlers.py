"""The TensorFlow ops that tf2onnx lacks, or does not convert exactly, written in ONNX ops."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper
from tf2onnx.utils import make_name as unique_name

type Name = str
"""A tensor of the ONNX graph."""

_LONG_ROW = 256


class Builder:
    """Adds the ONNX nodes that take the place of one TensorFlow node."""

    def __init__(self, graph: Any, node: Any) -> None:
        self.graph, self.node = graph, node

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> Name:
        """Adds a node. An input that is not a name becomes a constant."""
        return self.several(1, op, *inputs, **attributes)[0]

    def several(
        self, outputs: int, op: str, *inputs: Any, name: str | None = None, **attributes: Any
    ) -> list[Name]:
        """Adds a node that has several outputs."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        return self.graph.make_node(op, names, attributes, outputs, name=name).output

    def attribute(self, name: str) -> Any:
        """One of the TensorFlow node's."""
        return self.node.get_attr_value(name)

    def dtype(self, x: Name) -> np.dtype:
        """The type of one of the TensorFlow node's inputs or outputs."""
        return helper.tensor_dtype_to_np_dtype(self.graph.get_dtype(x))

    def cast(self, x: Name, dtype: Any) -> Name:
        """Converts to a NumPy type."""
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def size(self, count: Name) -> Name:
        """A scalar as ONNX takes a size: one int64 in a list."""
        return self("Reshape", self.cast(count, np.int64), _ints(1))

    def _constant(self, value: Any) -> Name:
        return self.graph.make_const(unique_name("constant"), np.asarray(value)).output[0]


def _assertion(add: Builder, x: Name, holds: Name) -> Name:
    """`checked`. ONNX has no assertion, so this reads past the end of a list of one.

    The runtime's error quotes the name of the node that failed, which holds the reason.
    """
    reason = add.attribute("message").decode()
    name = unique_name(f"assertion failed: [{reason}]")
    zero = add("Gather", _ints(0), add.cast(add("Not", holds), np.int64), name=name)
    # Whatever reads `x` has to wait for the check.
    return add("Reshape", x, add("Add", add("Shape", x), zero), allowzero=1)


def _sign_bit(add: Builder, x: Name) -> Name:
    """A bit cast of which only the sign is read, as in Keras's `signbit` and `argmax`."""
    (bits,) = add.node.output
    for reader in add.graph.find_output_consumers(bits):
        masks = [other.get_tensor_value() for other in reader.inputs if other.is_const()]
        if (reader.type, masks) != ("BitwiseAnd", [-(2**31)]):
            raise NotImplementedError("ONNX has no bit cast")
    number = add.dtype(x).type
    # The reciprocal tells -0 from 0.
    negative = add("Less", add("Add", x, add("Reciprocal", x)), number(0))
    return add("Neg", add.cast(negative, add.dtype(bits)))


def _right_shift(add: Builder, x: Name, bits: Name) -> Name:
    """For numbers that are not negative: ONNX shifts only unsigned ones."""
    shifted = add("BitShift", add.cast(x, np.uint64), add.cast(bits, np.uint64), direction="RIGHT")
    return add.cast(shifted, add.dtype(x))


def _nth_element(add: Builder, x: Name, n: Name) -> Name:
    reverse = add.attribute("reverse")
    count = add("Add", add.size(n), _ints(1))
    first, _ = add.several(2, "TopK", x, count, largest=reverse, sorted=0)
    return add("ReduceMin" if reverse else "ReduceMax", first, _ints(-1), keepdims=0)


def _top_k(add: Builder, x: Name, k: Name) -> list[Name]:
    """tf2onnx would round integers to float32 first."""
    values, indices = add.several(2, "TopK", x, add.size(k))
    return [values, add.cast(indices, add.dtype(add.node.output[1]))]


def _reshape(add: Builder, x: Name, shape: Name) -> Name:
    """By default ONNX reads a length of 0 as "unchanged"."""
    return add("Reshape", x, add.cast(shape, np.int64), allowzero=1)


def _rank(add: Builder, x: Name) -> Name:
    return add.cast(add("Size", add("Shape", x)), np.int32)


def _select(add: Builder, condition: Name, a: Name, b: Name) -> Name:
    """tf2onnx would multiply by the condition, which lets a NaN of the other side through."""
    if add.dtype(a).kind == "b":
        return add("Or", add("And", condition, a), add("And", add("Not", condition), b))
    return add("Where", condition, a, b)


def _floor_divide(add: Builder, a: Name, b: Name) -> Name:
    """ONNX rounds a quotient of integers toward zero."""
    if add.dtype(a).kind == "f":
        return add("Floor", add("Div", a, b))
    return add("Div", add("Sub", a, add("Mod", a, b)), b)


def _floor_modulo(add: Builder, a: Name, b: Name) -> Name:
    if add.dtype(a).kind == "f":
        return add("Sub", a, add("Mul", _floor_divide(add, a, b), b))
    return add("Mod", a, b)


def _arctan2(add: Builder, y: Name, x: Name) -> Name:
    """tf2onnx's is off by a half turn on the negative x axis, and loses digits of a tiny x."""
    number = add.dtype(x).type
    angle = add("Atan", add("Div", y, add("Abs", x)))
    half_turn = add("Where", add("Less", y, number(0)), number(-math.pi), number(math.pi))
    angle = add("Where", add("Less", x, number(0)), add("Sub", half_turn, angle), angle)
    at_origin = add("And", add("Equal", x, number(0)), add("Equal", y, number(0)))
    return add("Where", at_origin, number(0), angle)


def _unique(add: Builder, x: Name) -> list[Name]:
    """By a sort, which ONNX Runtime does three times as quickly as its own `Unique`."""
    ordered, order = _sorted(add, x)
    places = _places(add, x)
    previous = add("Gather", ordered, add("Sub", places, np.int64(1)))
    starts = add("Or", add("Not", add("Equal", ordered, previous)), add("Equal", places, _ints(0)))
    # Each run of equal values starts where its value first appears.
    firsts = add("Gather", add("Compress", order, starts), _numbers(add, starts))
    firsts = add("ScatterElements", places, order, firsts)
    is_first = add("Equal", firsts, places)
    slots = add("Gather", _numbers(add, is_first), firsts)
    return [add("Compress", x, is_first), add.cast(slots, add.dtype(add.node.output[1]))]


def _numbers(add: Builder, marks: Name) -> Name:
    """Numbers the marked places from 0. Any other has the number of the mark before it."""
    return add("Sub", add("CumSum", add.cast(marks, np.int64), np.int64(0)), np.int64(1))


def _lower_bound(add: Builder, ordered: Name, values: Name) -> Name:
    """`searchsorted` in one row: sorts the values in, and counts what comes before each."""
    both = add("Squeeze", add("Concat", values, ordered, axis=1), _ints(0))
    _, order = _sorted(add, both)
    count = add.size(add("Size", values))
    before = add("CumSum", add.cast(add("GreaterOrEqual", order, count), np.int64), np.int64(0))
    found = add("Slice", add("ScatterElements", before, order, before), _ints(0), count)
    return add.cast(add("Unsqueeze", found, _ints(0)), add.dtype(add.node.output[0]))


def _inverse_permutation(add: Builder, order: Name) -> Name:
    places = _places(add, order)
    return add.cast(add("ScatterElements", places, order, places), add.dtype(order))


def _sorted(add: Builder, x: Name) -> list[Name]:
    """A vector in rising order, and where each value was. Equal values keep their order."""
    return add.several(2, "TopK", x, add("Shape", x), largest=0)


def _places(add: Builder, x: Name) -> Name:
    return add("Range", np.int64(0), add("Size", x), np.int64(1))


def _roll(add: Builder, x: Name, shift: Name, axis: Name) -> Name:
    """Along one axis, which tf2onnx does not take as a scalar."""
    axis = add.size(axis)
    length = add("Gather", add("Shape", x), axis)
    split = add("Mod", add("Neg", add.size(shift)), length)
    parts = add("Slice", x, split, length, axis), add("Slice", x, _ints(0), split, axis)
    return add("Concat", *parts, axis=int(np.squeeze(add.node.inputs[2].get_tensor_value())))


def _extreme(pairwise: str) -> Callable[[Builder, Name, Name], Name]:
    """`Max` or `Min`. Along an axis other than the last, ONNX Runtime reduces one value at a time.

    Comparing the two halves of that axis again and again is several times as quick.
    """

    def convert(add: Builder, x: Name, axes: Name) -> Name:
        axis, length = _inner_axis(add, x)
        if not length:
            return _reduced(add, f"Reduce{pairwise}", x, axes)
        while length > 1:
            half = (length + 1) // 2
            low = add("Slice", x, _ints(0), _ints(half), _ints(axis))
            high = add("Slice", x, _ints(length - half), _ints(length), _ints(axis))
            x, length = add(pairwise, low, high), half
        return x if add.attribute("keep_dims") else add("Squeeze", x, _ints(axis))

    return convert


def _sum(add: Builder, x: Name, axes: Name) -> Name:
    """For the same reason, a sum of rows is a matrix product."""
    axis, length = _inner_axis(add, x)
    if not length or axis != -2 or add.dtype(x) != np.float32:
        return _reduced(add, "ReduceSum", x, axes)
    ones = np.ones((1, length) if add.attribute("keep_dims") else length, np.float32)
    return add("MatMul", ones, x)


def _mean(add: Builder, x: Name, axes: Name) -> Name:
    _, length = _inner_axis(add, x)
    if not length:
        return _reduced(add, "ReduceMean", x, axes)
    return add("Div", _sum(add, x, axes), add.dtype(x).type(length))


def _inner_axis(add: Builder, x: Name) -> tuple[int, int]:
    """The axis that a reduction removes, from the end, and its length.

    The length is 0 unless there is one such axis, of a fixed length, with long rows after it.
    """
    shape, axes = add.graph.get_shape(x), add.node.inputs[1]
    if not (shape and axes.is_const() and np.size(axes.get_tensor_value()) == 1):
        return 0, 0
    axis = np.asarray(axes.get_tensor_value()).item() % len(shape) - len(shape)
    fits = min(shape[axis:]) > 0 and math.prod(shape[axis:][1:]) >= _LONG_ROW
    return axis, shape[axis] if fits else 0


def _reduced(add: Builder, op: str, x: Name, axes: Name) -> Name:
    axes = add("Reshape", add.cast(axes, np.int64), _ints(-1))
    return add(op, x, axes, keepdims=add.attribute("keep_dims"), noop_with_empty_axes=1)


def _segment_reduction(reduction: str) -> Callable[[Builder, Name, Name, Name], Name]:
    """A scatter, where tf2onnx would sort and pad. Segment -1 goes to a spare last row."""

    def convert(add: Builder, values: Name, segments: Name, count: Name) -> Name:
        dtype, rank = add.dtype(values), add.graph.get_rank(values)
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        empty = {"add": 0, "max": limits.min, "min": limits.max}[reduction]
        count, shape = add.size(count), add("Shape", values)
        rows = add("Concat", add("Add", count, _ints(1)), add("Shape", values, start=1), axis=0)
        places = add("Expand", add("Reshape", segments, _ints(-1, *[1] * (rank - 1))), shape)
        start = add("Expand", dtype.type(empty), rows)
        reduced = add("ScatterElements", start, places, values, reduction=reduction)
        return add("Slice", reduced, _ints(0), count)

    return convert


def _ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def _handler(convert: Callable[..., Name | Sequence[Name]]) -> Callable[..., None]:
    """Makes a function from a node's inputs to its outputs into what tf2onnx calls."""

    def replace(graph: Any, node: Any, *_: Any) -> None:
        results = convert(Builder(graph, node), *node.input)
        outputs = [*zip(node.output, node.output_shapes, node.output_dtypes, strict=True)]
        graph.remove_node(node.name)
        results = [results] if isinstance(results, str) else results
        for result, (name, shape, dtype) in zip(results, outputs, strict=True):
            graph.make_node("Identity", [result], outputs=[name], shapes=[shape], dtypes=[dtype])

    return replace


_CONVERSIONS: dict[str, Callable[..., Name | Sequence[Name]]] = {
    "Atan2": _arctan2,
    "Bitcast": _sign_bit,
    "FloorDiv": _floor_divide,
    "FloorMod": _floor_modulo,
    "InvertPermutation": _inverse_permutation,
    "LowerBound": _lower_bound,
    "Max": _extreme("Max"),
    "Mean": _mean,
    "Min": _extreme("Min"),
    "NthElement": _nth_element,
    "Print": _assertion,
    "Rank": _rank,
    "Reshape": _reshape,
    "RightShift": _right_shift,
    "Roll": _roll,
    "SelectV2": _select,
    "Sum": _sum,
    "TopKV2": _top_k,
    "Unique": _unique,
    "UnsortedSegmentMax": _segment_reduction("max"),
    "UnsortedSegmentMin": _segment_reduction("min"),
    "UnsortedSegmentSum": _segment_reduction("add"),
}

HANDLERS: dict[str, tuple[Callable[..., None], list[str]]] = {
    op: (_handler(convert), []) for op, convert in _CONVERSIONS.items()
}
"""For tf2onnx's `custom_op_handlers`."""
