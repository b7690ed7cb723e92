"""Sparse grids: the occupied cells of a batch of clouds, in one sorted list.

A cell is a row of four integers: its cloud, and its place along x, y and z. How many there are
depends on the data. Under TensorFlow the list has that length. JAX needs fixed shapes, so there
it has a row for each point, and starts over after its last cell.
"""

import itertools
import math

import keras
from keras import ops

from pc_lnl.types import Tensor

FIXED_SHAPES = keras.config.backend() == "jax"
_KEY = "int32" if FIXED_SHAPES else "int64"


def occupied_cells(places: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct rows of `(n, 4)` places in sorted order, and where each place is among them."""
    size = places.shape[0] if FIXED_SHAPES else None
    _, firsts, parents = ops.unique(
        _keys(places)[0], return_index=True, return_inverse=True, size=size
    )
    parents = ops.cast(parents, "int32")
    return _filled(ops.take(places, firsts, axis=0), parents), parents


def pool_cells(features: Tensor, parents: Tensor, count: Tensor, reduce: str) -> Tensor:
    """The `"mean"`, `"max"` or `"min"` of the `(n, ...)` features in each of `count` cells."""
    if reduce == "mean":
        sizes = ops.segment_sum(ops.ones_like(features[:, :1]), parents, count)
        pooled = ops.segment_sum(features, parents, count) / ops.maximum(sizes, 1)
    else:
        pooled = {"max": ops.segment_max, "min": ops.segment_min}[reduce](features, parents, count)
    return _filled(pooled, parents)


def column_numbers(cells: Tensor) -> Tensor:
    """For each of the sorted cells, a number that those above and below it share."""
    keys, (_, column, _) = _keys(cells)
    columns = keys // column
    numbers = ops.cumsum(ops.cast(ops.not_equal(columns, ops.roll(columns, 1, 0)), "int32"))
    return _filled(numbers - numbers[0], ops.argmax(keys))


def cell_neighbours(cells: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each cell's next cells below and above, then its nearest in each of `k - 2` near columns.

    One binary search finds a neighbour, and nothing beyond those columns has a say in it.

    Returns:
        `(k, cells)` indices, and how many cells higher or lower each neighbour lies. Where a
        column is empty, the cell is its own neighbour.
    """
    steps = nearest_columns(max(0, k - 2))
    reach = max((max(map(abs, step)) for step in steps), default=0)
    keys, (row, column, height) = _keys(cells, reach)
    last = ops.cast(ops.argmax(keys), "int32")
    own = _filled(ops.arange(ops.shape(keys)[0], dtype="int32"), last)

    def gaps(indices: Tensor, targets: Tensor) -> Tensor:
        return ops.abs(ops.take(keys, indices, axis=0) - targets)

    found = ops.clip(ops.stack([own - 1, own + 1])[:k], 0, last)
    rises = gaps(found, keys)
    if steps:
        targets = ops.stack([keys + (x * row + y * column) for x, y in steps])
        listed = (
            ops.where(own < ops.arange(own.shape[0]), keys[last], keys) if FIXED_SHAPES else keys
        )
        after = ops.cast(ops.searchsorted(listed, targets), "int32")
        above, below = ops.minimum(after, last), ops.clip(after - 1, 0, last)
        up, down = gaps(above, targets), gaps(below, targets)
        found = ops.concatenate([found, ops.where(up < down, above, below)])
        rises = ops.concatenate([rises, ops.minimum(up, down)])
    there = rises < height
    return ops.where(there, found, own), ops.cast(ops.where(there, rises, 0), "int32")


def _keys(cells: Tensor, reach: int = 0) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
    """An integer for each cell, the steps of x and y in it, and the height of the tallest column.

    Columns lie twice that height apart, so keys that differ by less than it share a column.
    """
    axes = [ops.cast(axis - ops.min(axis), _KEY) for axis in ops.unstack(cells, axis=1)]
    _, length, width, height = (ops.max(axis) + 1 for axis in axes)
    column = 2 * height
    row = column * (width + reach)
    cloud, x, y, z = axes
    return (cloud * (length + reach) + x) * row + y * column + z, (row, column, height)


def nearest_columns(count: int) -> list[tuple[int, ...]]:
    """The steps along x and y to so many near columns, the nearest first."""
    reach = math.isqrt(count) + 1
    steps = itertools.product(range(-reach, reach + 1), repeat=2)
    return sorted(steps, key=lambda step: math.hypot(*step))[1 : count + 1]


def _filled(rows: Tensor, used: Tensor) -> Tensor:
    """With fixed shapes, the rows after the highest of `used` repeat those up to it."""
    if not FIXED_SHAPES:
        return rows
    return ops.take(rows, ops.arange(rows.shape[0]) % (ops.max(used) + 1), axis=0)
