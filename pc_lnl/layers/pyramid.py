"""The geometry of a scene, at several resolutions."""

from typing import Any

import keras
import numpy as np
from keras import ops

from pc_lnl.layers.base import GeometryLayer, positive, register
from pc_lnl.ops import cell_neighbours, column_numbers, occupied_cells, pool_cells
from pc_lnl.ops.grid import FIXED_SHAPES, nearest_columns
from pc_lnl.types import Tensor

_NEAR = 2
"""A neighbour counts as near if it lies at most this many cells higher or lower."""

_SHAPE_CHANNELS = 17
_SUMS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


@register
class CellPyramid(GeometryLayer):
    """Gathers points into cubes of side 1, those into cubes of side 2, and so on.

    The clouds of a batch have different numbers of cells, so a level holds all their cells as one
    cloud. No cell has a neighbour in another cloud. Time and memory grow as the points do.

    Args:
        levels: how many sizes of cell.
        k: neighbours of a cell: the next below and above, and the nearest in `k - 2` near columns.

    Call arguments:
        points: `(batch, points, 3)`, Z up, in units of the smallest cell.

    Returns:
        A tuple. First `(batch, points, 3 * levels)` heights: at each level, how far a point lies
        above the bottom of its column, allowing for the slope, above the bottom of the near
        columns, and below their top.
        Then a dict for each level, finest first, with lengths in that level's cells:

        - `parents`: the cell of each point, `(batch, points)`, or of each finer cell, `(1, finer)`;
        - `offsets`: from the centre of that cell to the point or finer cell, with 3 channels;
        - `centres`: `(1, cells, 3)`, the mean of each cell's points;
        - `neighbours`: `(1, cells, k)`, with the cell itself in place of one that is not near;
        - `shapes`: `(1, cells, 17)`, the neighbourhood's covariance and heights.
    """

    def __init__(self, levels: int = 5, k: int = 10, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.levels, self.k = positive("levels", levels), positive("k", k)
        self.supports_jit = FIXED_SHAPES

    def call(self, points: Tensor) -> tuple[Tensor, list[dict[str, Tensor]]]:
        batch, size, _ = ops.shape(points)
        xyz = ops.reshape(ops.stop_gradient(ops.cast(points, "float32")), (-1, 3))
        clouds = ops.arange(batch * size, dtype="int32")[:, None] // size
        cells = ops.concatenate([clouds, ops.cast(ops.floor(xyz), "int32")], axis=1)
        finer, lowest, highest = xyz, xyz[:, 2], xyz[:, 2]
        homes, heights, levels = None, [], []
        for level in range(self.levels):
            side = 2**level
            cells, parents = occupied_cells(cells // ops.array([1, 2, 2, 2]) if level else cells)
            homes, count = (
                ops.take(parents, homes, axis=0) if level else parents,
                ops.shape(cells)[0],
            )
            centres = pool_cells(xyz, homes, count, "mean")
            lowest = pool_cells(lowest, parents, count, "min")
            highest = pool_cells(highest, parents, count, "max")
            around, rises = cell_neighbours(cells, self.k)
            near = ops.where(rises <= _NEAR, around, ops.arange(count, dtype="int32"))
            columns = column_numbers(cells)
            marks = _height_marks(columns, around, lowest, highest)
            slopes = _slopes(marks[0] / side, around)
            heights.append(_above_slope(xyz, side, homes, columns, slopes))
            heights += [xyz[:, 2] - ops.take(mark, homes, axis=0) for mark in marks[1:]]
            rises = [centres[:, 2] - mark for mark in (*marks, lowest, highest)]
            rises += [
                centres[:, 2] - ops.take(centres[:, 2], around[i], axis=0)
                for i in (0, min(1, self.k - 1))
            ]
            shapes = [*_spread(centres / side, near), *(_squashed(x / side) for x in rises)]
            rows = (1, -1) if level else (batch, size)
            offsets = (finer - ops.take(centres, parents, axis=0)) / side
            levels.append(
                {
                    "parents": ops.reshape(parents, rows),
                    "offsets": ops.reshape(offsets, (*rows, 3)),
                    "centres": centres[None] / side,
                    "neighbours": ops.transpose(near)[None],
                    "shapes": ops.transpose(ops.stack(shapes))[None],
                }
            )
            finer = centres
        heights = ops.transpose(_squashed(ops.stack(heights)))
        return ops.reshape(heights, (batch, size, 3 * self.levels)), levels

    def compute_output_spec(self, points: Tensor) -> tuple[Any, list[dict[str, Any]]]:
        def level(rows: tuple[int | None, ...]) -> dict[str, keras.KerasTensor]:
            return {
                "parents": keras.KerasTensor(rows, "int32"),
                "offsets": keras.KerasTensor((*rows, 3)),
                "centres": keras.KerasTensor((1, None, 3)),
                "neighbours": keras.KerasTensor((1, None, self.k), "int32"),
                "shapes": keras.KerasTensor((1, None, _SHAPE_CHANNELS)),
            }

        rows = [points.shape[:2]] + [(1, None)] * (self.levels - 1)
        return keras.KerasTensor((*rows[0], 3 * self.levels)), [level(x) for x in rows]


def _height_marks(columns: Tensor, around: Tensor, lowest: Tensor, highest: Tensor) -> list[Tensor]:
    """For each cell, the bottom of its column, and the bottom and top of the near columns."""
    count = ops.shape(columns)[0]
    bottom = ops.take(ops.segment_min(lowest, columns, count), columns, axis=0)
    top = ops.take(ops.segment_max(highest, columns, count), columns, axis=0)
    return [
        bottom,
        ops.minimum(bottom, ops.min(ops.take(bottom, around, axis=0), axis=0)),
        ops.maximum(top, ops.max(ops.take(top, around, axis=0), axis=0)),
    ]


def _slopes(bottoms: Tensor, around: Tensor) -> Tensor:
    """`(2, cells)`: how the near columns' bottoms rise along x and y. A cliff counts as level."""
    steps = np.reshape(nearest_columns(max(0, around.shape[0] - 2)), (-1, 2))
    rises = ops.take(bottoms, around[2:], axis=0) - bottoms
    fit = np.linalg.pinv(steps).astype("float32")
    return ops.matmul(fit, ops.where(ops.abs(rises) < _NEAR, rises, 0))


def _above_slope(xyz: Tensor, side: int, homes: Tensor, columns: Tensor, slopes: Tensor) -> Tensor:
    """How far each point lies above the sloping plane that touches its column's points from below.

    On a hillside, this is what tells grass from the ground.
    """
    x, y, heights = ops.unstack(xyz, axis=1)
    for axis, slope in zip((x, y), ops.unstack(slopes), strict=True):
        heights = heights - (axis - side * ops.floor(axis / side)) * ops.take(slope, homes, axis=0)
    own = ops.take(columns, homes, axis=0)
    return heights - ops.take(ops.segment_min(heights, own, ops.shape(columns)[0]), own, axis=0)


def _spread(centres: Tensor, neighbours: Tensor) -> list[Tensor]:
    """The neighbours' mean offset, their covariance over its trace, and the trace."""
    offsets = [ops.take(x, neighbours, axis=0) - x for x in ops.unstack(centres, axis=1)]
    means = [ops.mean(x, axis=0) for x in offsets]
    sums = [ops.mean(offsets[i] * offsets[j], axis=0) - means[i] * means[j] for i, j in _SUMS]
    trace = sums[0] + sums[1] + sums[2] + 0.01
    return [*means, *(x / trace for x in sums), trace]


def _squashed(heights: Tensor) -> Tensor:
    """Keeps small differences apart, and large ones from swamping them."""
    return ops.sign(heights) * ops.log(1 + 4 * ops.minimum(ops.abs(heights), 64))
