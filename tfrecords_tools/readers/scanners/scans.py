"""Puts a cloud together from the scans, or the blocks, that a file holds."""

from collections.abc import Iterable

import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.errors import InputError


def placed(points: np.ndarray, rotation: np.ndarray, translation: np.ndarray) -> Fields:
    """The coordinates `points @ rotation + translation`, by name."""
    return dict(zip("xyz", (points @ rotation + translation).T, strict=True))


def joined(parts: Iterable[Fields]) -> dict[str, np.ndarray]:
    """The rows of all parts, in the columns that all of them have."""
    filled = [dict(part) for part in parts if len(part["x"])]
    if not filled:
        raise InputError("has no valid points")
    names = [name for name in filled[0] if all(name in part for part in filled)]
    return {name: np.concatenate([part.pop(name) for part in filled]) for name in names}


def with_gaps(parts: Iterable[tuple[Fields, np.ndarray]]) -> dict[str, np.ndarray]:
    """Joins parts, each of which holds the rows that its mask marks. The others are NaN or 0."""
    blocks, masks = [], []
    for block, mask in parts:
        blocks.append(block)
        masks.append(mask)
    fields, present = joined(blocks), np.concatenate(masks)
    for name, values in fields.items():
        fields[name] = np.full(len(present), np.nan if name in ("x", "y", "z") else 0, values.dtype)
        fields[name][present] = values
    return fields
