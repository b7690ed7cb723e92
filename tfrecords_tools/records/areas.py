"""Cuts a scene into areas of about equal numbers of points, each time across the longer side."""

import dataclasses
import math
from typing import Self

import numpy as np

AREA_POINTS = 2**16
"""An area has at most about this many points."""

_POINTS_PER_CELL = 16


@dataclasses.dataclass(frozen=True)
class Cuts:
    """A binary tree of cuts. Node 0 is its root, and a leaf is its own child.

    Attributes:
        axes: `(nodes,)`, the axis that each node cuts.
        limits: `(nodes,)`, from which coordinate on a point goes to the second child.
        children: `(nodes, 2)`.
        areas: `(nodes,)`, the number of each leaf's area, and -1 for the other nodes.
    """

    axes: np.ndarray
    limits: np.ndarray
    children: np.ndarray
    areas: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray, count: int) -> Self:
        """The cuts for a scene of `count` points, from an even `sample` of them."""
        nodes: list[tuple[int, float, tuple[int, int]]] = []

        def grow(points: np.ndarray, parts: int) -> int:
            node = len(nodes)
            nodes.append((0, math.inf, (node, node)))
            if parts > 1 and (cut := _choose_cut(points, parts // 2 / parts)):
                axis, limit = cut
                beyond = points[:, axis] >= limit
                first = min(max(1, round(parts * (1 - beyond.mean()))), parts - 1)
                children = grow(points[~beyond], first), grow(points[beyond], parts - first)
                nodes[node] = (axis, limit, children)
            return node

        grow(sample, math.ceil(count / AREA_POINTS))
        axes, limits, children = map(np.array, zip(*nodes, strict=True))
        is_leaf = np.isinf(limits)
        return cls(axes, limits, children, np.where(is_leaf, is_leaf.cumsum() - 1, -1))

    @property
    def count(self) -> int:
        """How many areas there are."""
        return int(self.areas.max()) + 1

    def assign(self, points: np.ndarray) -> np.ndarray:
        """The area of each point."""
        nodes = np.zeros(len(points), np.intp)
        values, starts = np.ravel(points), 3 * np.arange(len(points))
        while (self.areas[nodes] < 0).any():
            beyond = values[starts + self.axes[nodes]] >= self.limits[nodes]
            nodes = self.children.ravel()[2 * nodes + beyond]
        return self.areas[nodes]


def footprint(points: np.ndarray) -> float:
    """The horizontal surface that points cover: that of the occupied cells of a coarse grid."""
    offsets = points[:, :2] - points[:, :2].min(axis=0)
    sides = offsets.max(axis=0)
    if not sides.all():
        return 0.0
    most = max(1, len(points) // _POINTS_PER_CELL)
    shape = np.clip(np.round(sides / math.sqrt(sides.prod() / most)), 1, most).astype(int)
    column, row = np.minimum(offsets * (shape / sides), shape - 1).astype(int).T
    return float(np.count_nonzero(np.bincount(column * shape[1] + row)) * (sides / shape).prod())


def _choose_cut(points: np.ndarray, share: float) -> tuple[int, float] | None:
    """An axis, and a limit with about `share` of the points below it and some on each side."""
    sides = [np.ptp(axis) for axis in points.T] if len(points) else [0, 0, 0]
    if not any(sides):
        return None
    axis = int(np.argmax(sides[:2])) if any(sides[:2]) else 2
    values, place = points[:, axis], int(share * len(points))
    limit = np.partition(values, place)[place]
    return axis, float(limit if limit > values.min() else values[values > limit].min())
