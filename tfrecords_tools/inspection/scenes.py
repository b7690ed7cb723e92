"""Describes labelled scenes, and what may be wrong with them."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfrecords_tools.conventions import SCENE_ATTRIBUTES
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers import holds_meshes, is_cloud_file
from tfrecords_tools.readers.scenes import scene_chunks
from tfrecords_tools.records.index import Records
from tfrecords_tools.records.staging import rounded
from tfrecords_tools.sources import is_collection
from tfrecords_tools.sources.base import split_name
from tfrecords_tools.sources.folders import children
from tfrecords_tools.sources.scenes import find_classes_file

_FEW_POINTS = 100
_MAX_MAPS = 6
_MAX_MAP_POINTS = 2**21


def holds_scenes(path: Path, columns: str | None = None) -> bool:
    """Whether a file has points of several classes, or a folder has such files.

    A folder is judged by its `classes.toml`, or by the first file in it or in a split's folder.
    """
    if path.is_dir():
        if find_classes_file(path):
            return True
        splits = [child for child in children(path) if child.is_dir() and split_name(child.name)]
        files = (file for folder in (path, *splits) for file in children(folder) if file.is_file())
        first = next(filter(is_cloud_file, files), None)
        return first is not None and holds_scenes(first, columns)
    if holds_meshes(path) or is_collection(path):
        return False
    with contextlib.suppress(InputError):
        for chunk in scene_chunks(path, columns=columns, attributes=()):
            return chunk.codes is not None and len(np.unique(chunk.codes[chunk.valid])) > 1
    return False


def scene_facts(records: Records) -> dict[str, Any]:
    """Counts, sizes, and each class's share of the points of each split."""
    clouds, files = records.clouds, _rows_by_file(records)
    points = np.array([cloud.count for cloud in clouds])
    footprints = np.array([cloud.footprint for cloud in clouds])
    low = np.array([cloud.corner for cloud in clouds])
    high = low + [cloud.extent for cloud in clouds]
    extents = [high[rows].max(axis=0) - low[rows].min(axis=0) for rows in files.values()]
    densities = [points[r].sum() / area for r in files.values() if (area := footprints[r].sum())]
    densities = np.percentile(densities or [0], [0, 50, 100]).round(1).tolist()

    splits = {split: records.rows(split) for split in records.splits}
    counts = np.column_stack([records.class_counts, points - records.class_counts.sum(axis=1)])
    shares = {split: counts[r].sum(axis=0) / points[r].sum() for split, r in splits.items()}
    *by_class, unlabelled = (
        {split: round(float(own[label]), 4) for split, own in shares.items()}
        for label in range(counts.shape[1])
    )
    return {
        "task": records.task,
        "files": len(files),
        "areas": len(clouds),
        "splits": {split: len(rows) for split, rows in splits.items()},
        "points": {split: int(points[rows].sum()) for split, rows in splits.items()},
        "points_per_m2": dict(zip(("min", "median", "max"), densities, strict=True)),
        "median_extent": rounded(np.median(extents, axis=0)),
        "up": records.up,
        "attributes": [a for a in SCENE_ATTRIBUTES if all(a in c.attributes for c in clouds)],
        "unlabelled": unlabelled,
        "classes": dict(zip(records.class_names, by_class, strict=True)),
        "problems": [*records.skipped, *_problems(records, points, files)],
    }


def sample_scenes(records: Records) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The points and labels of a few files from all over the data. Large ones are thinned."""
    files = _rows_by_file(records)
    places = np.unique(np.linspace(0, len(files) - 1, _MAX_MAPS).round().astype(int))
    names = [list(files)[place] for place in places]
    steps = {
        name: math.ceil(sum(records.clouds[row].count for row in files[name]) / _MAX_MAP_POINTS)
        for name in names
    }
    parts: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {name: [] for name in names}
    for example in records.examples(np.concatenate([files[name] for name in names])):
        name = records.files[example["row"]]
        kept = slice(None, None, steps[name])
        points = example["points"][kept] + example["origin"]
        parts[name].append((points, example["labels"][kept].copy()))
    return {
        name: (np.concatenate([p for p, _ in own]), np.concatenate([labels for _, labels in own]))
        for name, own in parts.items()
    }


def _rows_by_file(records: Records) -> dict[str, list[int]]:
    files: dict[str, list[int]] = {}
    for row, name in enumerate(records.files):
        files.setdefault(name, []).append(row)
    return files


def _problems(records: Records, points: np.ndarray, files: dict[str, list[int]]) -> Iterator[str]:
    counts, names = records.class_counts, np.array(records.class_names)
    totals = counts.sum(axis=0)
    if (few := totals < _FEW_POINTS).any():
        yield f"fewer than {_FEW_POINTS} points of {', '.join(names[few])}"
    if "train" in records.splits:
        untrained = (totals > 0) & ~counts[records.rows("train")].any(axis=0)
        if untrained.any():
            yield f"no training point of {', '.join(names[untrained])}"
    if 2 * totals.sum() < points.sum():
        yield "most points are unlabelled, or have a code that no class lists"
    if empty := [name for name, rows in files.items() if not counts[rows].any()]:
        yield f"{len(empty)} of {len(files)} files have no labelled point, such as {empty[0]}"
    firsts = np.unique(records.copies, return_index=True)[1]
    if len(repeats := np.setdiff1d(np.arange(len(points)), firsts)):
        copy, first = (
            records.clouds[r].id for r in (repeats[0], firsts[records.copies[repeats[0]]])
        )
        yield f"{len(repeats)} areas are copies of others, such as {copy} of {first}"
