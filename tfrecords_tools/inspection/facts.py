"""Describes a file or a data set, and what may be wrong with it."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfrecords_tools.classes import Classes
from tfrecords_tools.cloud import Cloud
from tfrecords_tools.conventions import (
    ATTRIBUTES,
    CLASSIFICATION,
    ROTATIONS_TO_Z,
    SEGMENTATION,
    format_up,
    parse_up,
)
from tfrecords_tools.conversion import open_data
from tfrecords_tools.files import PathLike
from tfrecords_tools.inspection import orientation
from tfrecords_tools.inspection.maps import draw_scenes
from tfrecords_tools.inspection.pictures import draw_samples
from tfrecords_tools.inspection.scenes import holds_scenes, sample_scenes, scene_facts
from tfrecords_tools.readers import read_cloud
from tfrecords_tools.records.copies import has_mixed_labels
from tfrecords_tools.records.index import Records, is_converted
from tfrecords_tools.sources import is_collection

_FEW_POINTS = 32
_FEW_CLOUDS = 10
_MAX_SAMPLES = 40
_MAX_NAMES = 10


@dataclasses.dataclass(frozen=True)
class Inspection:
    """Facts as JSON values, and titled sample clouds that stand along +Z.

    The samples of scenes have `labels`, under the same titles.
    """

    facts: dict[str, Any]
    samples: dict[str, np.ndarray]
    labels: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def draw(self, path: Path) -> None:
        """Writes a PNG: objects with their up axis, or maps of scenes."""
        if self.labels:
            scenes = {title: (self.samples[title], own) for title, own in self.labels.items()}
            draw_scenes(scenes, list(self.facts["classes"]), path)
        else:
            draw_samples(self.samples, self.facts["up"], path)


def inspect(
    target: str,
    up: str | None = None,
    columns: str | None = None,
    *,
    task: str | None = None,
    classes: PathLike | Classes | None = None,
    labels: str | int | None = None,
) -> Inspection:
    """Inspects one cloud's file, or anything that `open_data` takes.

    Without a `task`, the target is taken for scenes if `classes` or `labels` are given, or if its
    points have labels of several classes.
    """
    path = Path(target)
    if task is None and path.exists() and not is_converted(path):
        task = SEGMENTATION if classes or labels or holds_scenes(path, columns) else None
    is_object = task in (None, CLASSIFICATION) and not (classes or labels)
    if is_object and path.is_file() and not is_collection(path):
        up = parse_up(up or format_up(path.name) or "z")
        cloud = read_cloud(path, columns, up="z")  # the facts are in the file's own axes
        return Inspection(_cloud_facts(cloud, up), {path.name: cloud.points @ ROTATIONS_TO_Z[up]})
    records = open_data(
        target, up, columns, skip_bad=True, task=task, classes=classes, labels=labels
    )
    if records.task == SEGMENTATION:
        scenes = sample_scenes(records)
        points, found = ({title: pair[i] for title, pair in scenes.items()} for i in range(2))
        return Inspection(scene_facts(records), points, found)
    firsts = np.unique(records.labels, return_index=True)[1][:_MAX_SAMPLES]
    examples = sorted(records.examples(firsts), key=lambda e: e["label"])
    samples = {records.class_names[example["label"]]: example["points"] for example in examples}
    return Inspection(_data_facts(records), samples)


def _cloud_facts(cloud: Cloud, up: str) -> dict[str, Any]:
    low, high = cloud.bounds()
    sample = cloud.thinned(2**16).points
    core = np.ptp(np.percentile(sample, [1, 99], axis=0), axis=0).max()
    problems = {
        f"fewer than {_FEW_POINTS} points": len(sample) < _FEW_POINTS,
        "most points are repeats": 2 * len(np.unique(sample, axis=0)) < len(sample),
        "a few far points make it over three times its size": (high - low).max() > 3 * core,
        "flat: one coordinate never changes": (high == low).any(),
    }
    return {
        "points": len(cloud.points),
        "min": low.tolist(),
        "max": high.tolist(),
        "extent": (high - low).tolist(),
        "up": up,
        "attributes": list(cloud.attributes),
        "problems": [problem for problem, found in problems.items() if found],
    }


def _data_facts(records: Records) -> dict[str, Any]:
    clouds = records.clouds
    counts = Counter((cloud.label, cloud.split) for cloud in clouds)
    points = [cloud.count for cloud in clouds]
    return {
        "clouds": len(clouds),
        "splits": {split: len(records.rows(split)) for split in records.splits},
        "points": {"min": min(points), "median": int(np.median(points)), "max": max(points)},
        "median_extent": np.median([cloud.extent for cloud in clouds], axis=0).tolist(),
        "up": records.up,
        "attributes": [name for name in ATTRIBUTES if all(name in c.attributes for c in clouds)],
        "classes": {
            name: {split: counts[label, split] for split in records.splits}
            for label, name in enumerate(records.class_names)
        },
        "problems": [*records.skipped, *_data_problems(records)],
    }


def _data_problems(records: Records) -> Iterator[str]:
    sizes = np.bincount(records.labels, minlength=len(records.class_names))
    if small := [
        n for n, size in zip(records.class_names, sizes, strict=True) if size < _FEW_CLOUDS
    ]:
        yield f"fewer than {_FEW_CLOUDS} clouds of {', '.join(small)}"
    if (ratio := sizes.max() / sizes[sizes > 0].min()) >= 10:
        yield f"the largest class is {ratio:.0f} times the smallest"
    if orientation.looks_tumbled(records, records.rows("all")):
        yield orientation.ADVICE
    if sparse := [cloud.id for cloud in records.clouds if cloud.count < _FEW_POINTS]:
        yield f"{len(sparse)} clouds have fewer than {_FEW_POINTS} points, such as {sparse[0]}"
    lengths = [max(cloud.extent) for cloud in records.clouds]
    if max(lengths) > 500 * min(lengths):
        yield "sizes differ over 500 times; if the units are mixed, do not use --real-size"
    copies = records.copies
    _, firsts = np.unique(copies, return_index=True)
    if len(repeats := np.setdiff1d(np.arange(len(copies)), firsts)):
        twins = _names(records, copies == copies[repeats[0]])
        yield f"{len(repeats)} clouds are copies of others, such as {twins}"
    for number in np.unique(copies[has_mixed_labels(copies, records.labels)]):
        yield f"identical clouds have different labels: {_names(records, copies == number)}"


def _names(records: Records, mask: np.ndarray) -> str:
    rows = np.flatnonzero(mask)
    more = f" and {len(rows) - _MAX_NAMES} more" if len(rows) > _MAX_NAMES else ""
    return ", ".join(records.clouds[row].id for row in rows[:_MAX_NAMES]) + more
