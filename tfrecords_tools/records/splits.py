"""Seeded, stratified splits that keep each duplicate group together.

For objects, a group's place in its class's order follows from its own number and the seed. So while
groups keep their numbers, adding or removing one moves only those at the edge of a split.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Protocol

import numpy as np

from tfrecords_tools.records.copies import join_groups

TEST_SHARE = 0.2

_MANY_FILES = 10
_MAX_ATTEMPTS, _ATTEMPT_GROUPS = 32, 4096


class Areas(Protocol):
    """What a split needs of scene `Records`."""

    @property
    def class_counts(self) -> np.ndarray:
        """`(rows, classes)`."""

    @property
    def files(self) -> np.ndarray:
        """Each row's file."""

    @property
    def duplicate_groups(self) -> np.ndarray:
        """A number that copies share."""


def find_duplicate_groups(
    copies: np.ndarray, groups: Sequence[str | None], digests: Sequence[str]
) -> np.ndarray:
    """Gives copies, and clouds of one group, a number that their own digests alone decide."""
    joined = join_groups(copies, groups).tolist()
    lowest: dict[int, str] = {}
    for number, digest in zip(joined, digests, strict=True):
        lowest[number] = min(digest, lowest.get(number, digest))
    keys, uses = {}, Counter[str]()
    for number, digest in lowest.items():
        uses[digest] += 1  # clouds that differ only in their attributes have one digest
        keys[number] = _hash(digest, uses[digest])
    return np.array([keys[number] for number in joined], np.int64)


def choose_held_out(
    labels: np.ndarray, groups: np.ndarray, share: float, seed: int, least: int = 0
) -> np.ndarray:
    """Marks `share` of each class's groups: `least` or more, but never the class's last."""
    taken: list[int] = []
    for members in _shuffled_classes(labels, groups, seed):
        count = max(least, math.floor(share * len(members) + 0.5))
        taken.extend(members[: min(count, len(members) - 1)])
    return np.isin(groups, taken)


def choose_held_out_areas(records: Areas, rows: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Marks about `share` of the labelled points of these rows of scene records.

    It takes whole files if there are many and they divide the classes as well, else whole areas.
    Copies stay together. Each class is on both sides where that is possible, and never only in the
    marked rows. So none is marked if each area has a class of its own; otherwise at least one is.
    """
    if share <= 0 or len(rows) < 2:
        return np.zeros(len(rows), bool)
    counts, areas = records.class_counts[rows], records.duplicate_groups[rows]
    by_area = _choose_groups(counts, areas, share, seed)
    joined = join_groups(areas, records.files[rows].tolist())
    if joined.max() + 1 < _MANY_FILES:
        return by_area
    files = np.full(joined.max() + 1, areas.max())
    np.minimum.at(files, joined, areas)
    by_file = _choose_groups(counts, files[joined], share, seed)
    (missing, error), (least_missing, least_error) = (
        _misfit(counts, mask, share)[:2] for mask in (by_file, by_area)
    )
    is_as_good = missing <= least_missing and error <= least_error + share / 2
    return by_file if is_as_good else by_area


def has_later_twin(keys: Sequence[Hashable], splits: Sequence[str]) -> np.ndarray:
    """Marks the rows whose key also occurs in a more held-out split."""
    ranks = list(map(split_order, splits))
    last: dict[Hashable, tuple[int, int]] = {}
    for key, rank in zip(keys, ranks, strict=True):
        last[key] = max(rank, last.get(key, rank))
    return np.array([last[key] > rank for key, rank in zip(keys, ranks, strict=True)])


def assign_folds(labels: np.ndarray, groups: np.ndarray, num_folds: int, seed: int) -> np.ndarray:
    """Gives each cloud a fold, spreading each class's groups evenly."""
    classes = list(_shuffled_classes(labels, groups, seed))
    sizes = np.array([len(members) for members in classes])
    # Each class starts at another fold. If none can fill all folds, they must do so in turn.
    starts = np.arange(len(sizes)) if sizes.max() >= num_folds else sizes.cumsum() - sizes
    folds: dict[int, int] = {}
    for members, start in zip(classes, starts, strict=True):
        places = np.sort(np.arange(len(members)) % num_folds)
        folds.update(zip(members, (start + places) % num_folds, strict=True))
    return np.array([folds[group] for group in groups])


def rows_to_cut_from(splits: Sequence[str]) -> np.ndarray:
    """The training rows, unless there is a test split already, or folds."""
    needs_test = set(splits) <= {"train", "validation"}
    return np.flatnonzero([needs_test and split == "train" for split in splits])


def split_order(split: str) -> tuple[int, int]:
    """Sorts splits from the most trained on to the most held out."""
    if split.startswith("fold"):
        return 2, int(split.removeprefix("fold"))
    return {"train": 0, "validation": 1, "test": 3}[split], 0


def _choose_groups(counts: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """The best of some random choices of whole groups. A large data set needs only one."""
    distinct, places = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(distinct), counts.shape[1]), np.int64)
    np.add.at(sums, places, counts)
    choices = []
    for attempt in range(np.clip(_ATTEMPT_GROUPS // len(distinct), 1, _MAX_ATTEMPTS)):
        order = np.argsort([_hash(f"{group} {attempt}", seed) for group in distinct.tolist()])
        choices.append(_take_in_order(sums[order], share)[np.argsort(order)])

    def cost(taken: np.ndarray) -> tuple[int, float]:
        missing, error, imbalance = _misfit(sums, taken, share)
        return missing, error + imbalance

    return min(choices, key=cost)[places]


def _take_in_order(counts: np.ndarray, share: float) -> np.ndarray:
    """Takes a group for each class, the rarest first, then those that bring `share` nearer."""
    sizes, left = counts.sum(axis=1), counts.sum(axis=0)
    totals, taken, room = left.copy(), np.zeros(len(counts), bool), share * counts.sum()
    for label in np.argsort((counts > 0).sum(axis=0), kind="stable"):
        is_spare = ((counts < left) | (counts == 0)).all(axis=1)
        candidates = np.flatnonzero(is_spare & (counts[:, label] > 0))
        if left[label] == totals[label] and len(candidates):
            group = candidates[np.argmin(np.maximum(sizes[candidates], 2 * room))]
            taken[group], left, room = True, left - counts[group], room - sizes[group]
    for group in np.flatnonzero(~taken):
        if 0 < sizes[group] < 2 * room and ((counts[group] < left) | (counts[group] == 0)).all():
            taken[group], left, room = True, left - counts[group], room - sizes[group]
    return taken


def _misfit(counts: np.ndarray, taken: np.ndarray, share: float) -> tuple[int, float, float]:
    """How many classes are not taken, and how far from `share` all points and each class's are."""
    totals, held = counts.sum(axis=0), counts[taken].sum(axis=0)
    if not totals.any():
        return 0, share, share
    shares = held[totals > 0] / totals[totals > 0]
    error = abs(held.sum() / totals.sum() - share)
    return int((shares == 0).sum()), float(error), float(np.abs(shares - share).mean())


def _shuffled_classes(labels: np.ndarray, groups: np.ndarray, seed: int) -> Iterator[list[int]]:
    """Each class's groups in random order. A mixed group has its first cloud's class."""
    distinct, firsts = np.unique(groups, return_index=True)
    for label in np.unique(labels[firsts]):
        members = distinct[labels[firsts] == label].tolist()
        yield sorted(members, key=lambda group: _hash(group, seed))


def _hash(key: int | str, salt: int) -> int:
    return int.from_bytes(hashlib.blake2b(f"{key} {salt}".encode(), digest_size=7).digest())
