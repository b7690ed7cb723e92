"""Connected objects among points, and the gap that parts them."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from tfrecords_tools.errors import InputError

_OFFSETS = [offset for offset in itertools.product((-1, 0, 1), repeat=3) if offset > (0, 0, 0)]
"""Half of a cell's 26 neighbours. The other half see the same pairs from the other side."""

_BLOCK_ROWS = 2**20
_NEIGHBOURS = 12
_PATCHES, _PATCH_POINTS, _QUERIES = 40, 5000, 10_000


def components(points: np.ndarray, gap: float) -> np.ndarray:
    """Numbers the objects: the sets of touching cubes of side `gap` that hold points.

    Points that are nearer than `gap` always share an object. The order of the points changes
    neither the objects nor their numbers.
    """
    keys, strides = _cell_keys(points, gap)
    cells = _distinct(keys)
    count, objects = len(cells), np.arange(len(cells), dtype=np.int32)
    # One direction at a time, so that there are never more links than cells.
    for offset in _OFFSETS:
        wanted = cells + strides @ offset
        places = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
        linked = (cells[places] == wanted) & (objects != objects[places])
        pairs = objects[linked], objects[places[linked]]
        links = sparse.coo_array((np.ones(len(pairs[0]), bool), pairs), shape=(count, count))
        count, merged = connected_components(links, directed=False)
        objects = merged[objects]
    numbers = np.empty(len(points), np.int32)
    for rows in _blocks(len(points)):
        numbers[rows] = objects[np.searchsorted(cells, keys[rows])]
    return numbers


def spacing(points: np.ndarray) -> float:
    """The median distance from a point to its twelfth nearest neighbour; 0 if all coincide."""
    if len(points) > _PATCHES * _PATCH_POINTS:
        points = _patches(points)
    points = np.unique(points, axis=0)
    neighbours = min(_NEIGHBOURS, len(points) - 1)
    queries = points[:: max(1, len(points) // _QUERIES)]
    return float(np.median(KDTree(points).query(queries, [neighbours + 1])[0]))


def _patches(points: np.ndarray) -> np.ndarray:
    """All points in some cubes, so that the sample is as dense as the whole."""
    low, high = np.percentile(points[:: len(points) // _QUERIES], [5, 95], axis=0)
    _, width, length = np.sort(high - low)
    share = _PATCH_POINTS / len(points)
    side = max(math.sqrt(width * length * share), length * share)
    if not side:
        return points[:_PATCH_POINTS]
    keys, _ = _cell_keys(points, side)
    chosen = np.quantile(keys, np.linspace(0, 1, _PATCHES + 2)[1:-1], method="lower")
    return np.concatenate([points[r][np.isin(keys[r], chosen)] for r in _blocks(len(points))])


def _cell_keys(points: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cube as one number, and how much a step along each axis adds to it."""
    low, high = (np.array([f(axis) for axis in points.T], float) for f in (np.min, np.max))
    # A margin keeps the neighbours of the last cube in a row out of the next row.
    shape = (high - low) // side + 3
    if not shape.prod() < 2.0**62:
        raise InputError(
            f"is {(high - low).max():.3g} across, too much for a gap of {side:.3g}; "
            "give a larger --gap, or remove the far points"
        )
    _, rows, layers = shape.astype(np.int64)
    strides = np.array([rows * layers, layers, 1])
    keys = np.zeros(len(points), np.int64)
    for block, axis in itertools.product(_blocks(len(points)), range(3)):
        steps = (points[block, axis] - low[axis]) / side
        keys[block] += steps.astype(np.int64) * strides[axis]
    return keys, strides


def _distinct(keys: np.ndarray) -> np.ndarray:
    """Several times faster than `np.unique`, which hashes."""
    ordered = np.sort(keys)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, count, _BLOCK_ROWS))
