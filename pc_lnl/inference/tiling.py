"""Cuts a scene of any size into overlapping windows, holding only a part of it in memory."""

import dataclasses
import math
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np

BLOCK = 8
"""Points are filed by upright square blocks, this many cells wide."""

_ROW = 2**32
"""A block's key is its place along x times this, plus its place along y."""


@dataclasses.dataclass(frozen=True)
class Window:
    """A rectangle of blocks from `low` to `high`, both included.

    Where even one block has too many points, `parts` windows share it, each with every so many.
    """

    low: np.ndarray
    high: np.ndarray
    part: int = 0
    parts: int = 1


class Tile:
    """A scene's points in a scratch file, chunk by chunk, each chunk in the order of its blocks.

    Attributes:
        count: how many points it has.
        corner, far_corner: those of their bounding box.
    """

    def __init__(self, scratch: IO[bytes], channels: int, cell_size: float) -> None:
        self._scratch, self._lock, self._side = scratch, threading.Lock(), BLOCK * cell_size
        self._record = np.dtype([("xyz", "f8", 3), ("rest", "f4", channels - 3), ("row", "i8")])
        self._chunks: list[tuple[np.ndarray, np.ndarray]] = []
        self.count, self._middle = 0, np.zeros(2)
        self.corner, self.far_corner = np.full(3, np.inf), np.full(3, -np.inf)

    def add(self, points: np.ndarray, attributes: np.ndarray, rows: np.ndarray) -> None:
        """Files some finite points, with their further columns and their rows in the scene."""
        if not len(rows):
            return
        if not self.count:
            self._middle = np.floor(np.median(points[::64, :2], axis=0) / self._side)
        self.corner = np.minimum(self.corner, [axis.min() for axis in points.T])
        self.far_corner = np.maximum(self.far_corner, [axis.max() for axis in points.T])
        x, y = self._blocks(points)
        keys = x * _ROW + y
        order = np.argsort(keys, kind="stable")
        records = np.empty(len(rows), self._record)
        records["xyz"], records["rest"], records["row"] = points, attributes, rows
        self._scratch.write(records.take(order).data)
        keys = keys[order]
        firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        self._chunks.append((keys[firsts], self.count + np.r_[firsts, len(keys)]))
        self.count += len(keys)

    def blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """The `(blocks, 2)` places of the occupied blocks, and how many points each has."""
        keys, own = np.unique(np.concatenate([k for k, _ in self._chunks]), return_inverse=True)
        counts = np.bincount(own, np.concatenate([np.diff(starts) for _, starts in self._chunks]))
        return np.stack(np.divmod(keys, _ROW), axis=1), counts

    def read(self, window: Window, margin: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The raw points of a window and `margin` blocks around it.

        Returns:
            Their float64 rows, the places among those of the window's own, and their scene rows.
        """
        pieces = [
            self._part(self._records(start, end), window)
            for start, end in self._runs(window.low - margin, window.high + margin)
        ]
        records = np.concatenate(pieces)
        x, y = self._blocks(records["xyz"])
        (left, front), (right, back) = window.low, window.high
        own = np.flatnonzero((left <= x) & (x <= right) & (front <= y) & (y <= back))
        return np.hstack([records["xyz"], records["rest"]]), own, records["row"][own]

    def _blocks(self, points: np.ndarray) -> list[np.ndarray]:
        """Places from 0 up, with room for a margin. The farthest strays share a block."""
        limit = _ROW // 8
        places = (np.floor(points[:, i] / self._side) - self._middle[i] for i in range(2))
        return [axis.clip(-limit, limit).astype(np.int64) + 2 * limit for axis in places]

    def _runs(self, low: np.ndarray, high: np.ndarray) -> Iterator[tuple[int, int]]:
        for keys, starts in self._chunks:
            first, end = np.searchsorted(keys, [low[0] * _ROW, (high[0] + 1) * _ROW])
            y = keys[first:end] % _ROW
            edges = np.flatnonzero(np.diff(np.r_[False, (low[1] <= y) & (y <= high[1]), False]))
            yield from starts[first + edges].reshape(-1, 2).tolist()

    def _records(self, start: int, end: int) -> np.ndarray:
        with self._lock:
            self._scratch.seek(start * self._record.itemsize)
            data = self._scratch.read((end - start) * self._record.itemsize)
        return np.frombuffer(data, self._record)

    def _part(self, records: np.ndarray, window: Window) -> np.ndarray:
        """A point's part follows from its place, so that the order of the points has no say."""
        if window.parts == 1:
            return records
        mixed = (records["xyz"] - self.corner) @ [1e4, 1e4 * math.e, 1e4 * math.pi] / self._side
        return records[np.round(mixed) % window.parts == window.part]


def plan_windows(places: np.ndarray, counts: np.ndarray, limit: int, margin: int) -> list[Window]:
    """Splits blocks into rectangles that hold about `limit` points at most, with their margins."""

    def split(own: np.ndarray, near: np.ndarray) -> Iterator[Window]:
        low, high = places[own].min(axis=0), places[own].max(axis=0)
        near = near[((low - margin <= places[near]) & (places[near] <= high + margin)).all(axis=1)]
        parts, axis = math.ceil(counts[near].sum() / limit), np.argmax(high - low)
        # In a narrower window, the margins would be most of the work.
        if parts == 1 or high[axis] - low[axis] < 2 * margin + 1:
            yield from (Window(low, high, part, parts) for part in range(parts))
            return
        own = own[np.argsort(places[own, axis], kind="stable")]
        totals, along = np.cumsum(counts[own]), places[own, axis]
        border = min(
            along[np.searchsorted(totals, totals[-1] * (parts // 2) / parts)], high[axis] - 1
        )
        for side in (along <= border, along > border):
            yield from split(own[side], near)

    return list(split(np.arange(len(places)), np.arange(len(places))))
