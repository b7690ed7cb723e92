"""Seeded, stratified splits that keep identical clouds, and clouds of one group, together."""

import math
from collections.abc import Iterator, Sequence

import numpy as np


def find_units(digests: Sequence[str], groups: Sequence[str | None]) -> np.ndarray:
    """Numbers the clouds so that those linked by a digest or a group share a number."""
    parents = list(range(len(digests)))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for keys in (digests, groups):
        firsts: dict[str, int] = {}
        for row, key in enumerate(keys):
            if key is not None:
                parents[root(row)] = root(firsts.setdefault(key, row))
    return np.array([root(row) for row in range(len(digests))], dtype=np.int64)


def cut(
    labels: np.ndarray, units: np.ndarray, share: float, seed: int, least: int = 0
) -> np.ndarray:
    """Marks `share` of each class's units: `least` or more, but never the class's last."""
    taken: list[int] = []
    for members in _shuffled_classes(labels, units, seed):
        count = max(least, math.floor(share * len(members) + 0.5))
        taken.extend(members[: min(count, len(members) - 1)])
    return np.isin(units, taken)


def deal(labels: np.ndarray, units: np.ndarray, num_folds: int, seed: int) -> np.ndarray:
    """Gives each cloud a fold, spreading each class's units evenly."""
    order = np.concatenate(list(_shuffled_classes(labels, units, seed)))
    folds = {unit: place % num_folds for place, unit in enumerate(order)}
    return np.array([folds[unit] for unit in units])


def _shuffled_classes(labels: np.ndarray, units: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Each class's units in random order. A unit of mixed classes counts for its first cloud's."""
    distinct, firsts = np.unique(units, return_index=True)
    random = np.random.default_rng(seed)
    for label in np.unique(labels[firsts]):
        yield random.permutation(distinct[labels[firsts] == label])
