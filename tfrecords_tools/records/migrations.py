"""Earlier formats of the records: their indexes, and the stamps and fingerprints of format 1.

Runs hold these fingerprints, so nothing here may follow a change to the current format.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrecords_tools.conventions import overridden_formats
from tfrecords_tools.records.copies import join_groups
from tfrecords_tools.records.splits import rows_to_cut_from, split_order
from tfrecords_tools.sources.base import Entry, Source


def upgrade_index(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Brings an index of any format to the current one."""
    if version < 2:
        stored = _upgrade_format_1(stored)
    if version < 3:  # Until then, all records were of objects.
        stored = stored | {"task": "classification", "class_codes": [], "label_field": None}
    return stored


def _upgrade_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 read every file with one up axis, and kept no scales."""
    lines = stored["clouds"]
    clouds = [(digest, label, split, group) for _, label, split, group, digest, *_ in lines]
    return stored | {
        "overridden_formats": list(overridden_formats((line[0] for line in lines), stored["up"])),
        "full_scales": {},
        "format_1_fingerprint": _fingerprint(stored["class_names"], stored["up"], clouds),
    }


def source_stamp(source: Source) -> str:
    """The stamp in a format-1 conversion of this source."""
    return source.stamp((1, source.conventions.up, source.conventions.columns))


def source_fingerprint(source: Source, entries: Sequence[Entry], digests: Sequence[str]) -> str:
    """The fingerprint of a format-1 conversion of these readable entries of the source."""
    read = [(e, d, e.split or "train") for e, d in zip(entries, digests, strict=True)]
    homes = {digest: split for _, digest, split in sorted(read, key=lambda r: split_order(r[2]))}
    read = [(entry, digest, split) for entry, digest, split in read if homes[digest] == split]
    numbers = {name: number for number, name in enumerate(source.class_names)}
    labels = [numbers[entry.label] for entry, _, _ in read]
    groups = [entry.group for entry, _, _ in read]
    digests, splits = [digest for _, digest, _ in read], [split for _, _, split in read]
    if len(train := rows_to_cut_from(splits)):
        joined = join_groups(np.array(digests), groups)
        for row in train[_cut_test_split(np.array(labels)[train], joined[train])]:
            splits[row] = "test"
    clouds = list(zip(digests, labels, splits, groups, strict=True))
    return _fingerprint(source.class_names, source.conventions.up, clouds)


def _cut_test_split(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    distinct, firsts = np.unique(groups, return_index=True)
    random = np.random.default_rng(0)
    taken: list[int] = []
    for label in np.unique(labels[firsts]):
        members = random.permutation(distinct[labels[firsts] == label])
        taken.extend(members[: min(max(1, math.floor(0.2 * len(members) + 0.5)), len(members) - 1)])
    return np.isin(groups, taken)


def _fingerprint(class_names: Sequence[str], up: str, clouds: Sequence[Any]) -> str:
    content = json.dumps([class_names, up, clouds])
    return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()
