"""Turns labelled scenes into records of areas: settles classes and splits, and writes them."""

import dataclasses
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfrecords_tools.classes import Classes
from tfrecords_tools.conventions import SEGMENTATION
from tfrecords_tools.errors import InputError
from tfrecords_tools.records.index import Records, Summary
from tfrecords_tools.records.scales import unify_scales
from tfrecords_tools.records.scene_staging import NO_LABELS, Area, StagedScene, stage_scenes
from tfrecords_tools.records.splits import (
    TEST_SHARE,
    choose_held_out_areas,
    has_later_twin,
    rows_to_cut_from,
)
from tfrecords_tools.records.writing import refuse_unreadable, stamp, write_examples
from tfrecords_tools.sources.scenes import SceneEntry, SceneSource

log = logging.getLogger(__name__)

_MAX_UNNAMED_CLASSES = 256
_WELL_REPRESENTED = 0.25
"""A class counts for an area's stratum from this part of its share of the whole data."""


class _Row(NamedTuple):
    """Area `number` of a file."""

    entry: SceneEntry
    scene: StagedScene
    number: int

    @property
    def area(self) -> Area:
        return self.scene.areas[self.number]


def write_scene_records(
    source: SceneSource, folder: Path, skip_bad: bool = False, name: str = "scenes"
) -> None:
    """Fills an empty folder with a TFDS data set of this `name`."""
    source_stamp = stamp(source)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        rows, problems = _read(Path(scratch), source, skip_bad)
        rows = _without_leaks(rows)
        classes = source.classes or _classes_of_codes(rows)
        full_scales, factors = unify_scales([row.scene.scales for row in rows])

        def labels(row: _Row, codes: np.ndarray) -> np.ndarray:
            found = classes.labels(codes)
            if source.classes is None and row.entry.has_asprs_codes:
                found[codes == 0] = -1
            return found

        counts = np.zeros((len(rows), len(classes.names) + 1), np.int64)
        for row, own in zip(rows, counts, strict=True):
            by_code = row.area.code_counts
            np.add.at(own, labels(row, np.array(list(by_code))), list(by_code.values()))
        counts = counts[:, :-1]  # the last column took label -1
        if not counts.any():
            raise InputError(
                f"no point has a code that the classes list: the files have {_listed(rows)}; give "
                "other --classes, or name another field with --labels"
            )
        records = Records(
            path=folder,
            class_names=list(classes.names),
            clouds=list(map(_summary, rows, _strata(counts).tolist(), counts.tolist())),
            **vars(source.conventions),
            full_scales=full_scales,
            test_was_cut=False,
            skipped=problems,
            source_stamp=source_stamp,
            format_1_fingerprint="",
            task=SEGMENTATION,
            class_codes=classes.codes,
            label_field=source.labels,
        )
        records = _with_test_split(records)
        # Format 1 had no scenes, and no other data may match in its place.
        records = dataclasses.replace(records, format_1_fingerprint=records.fingerprint())

        def fetch(place: int) -> dict[str, np.ndarray]:
            row = rows[place]
            area = row.scene.fetch(row.number)
            origin = np.add(row.area.corner, np.divide(row.area.extent, 2))
            return {
                "origin": origin,
                "points": (area.points - origin).astype(np.float32),
                "labels": labels(row, np.asarray(area.codes)),
                **{name: np.ascontiguousarray(values) for name, values in area.attributes.items()},
            }

        write_examples(records, name, fetch, factors)


def _read(scratch: Path, source: SceneSource, skip_bad: bool) -> tuple[list[_Row], list[str]]:
    """The areas of the readable files, and what is wrong with the others."""
    results = list(zip(source.entries, stage_scenes(scratch, source), strict=True))
    problems = [str(result) for _, result in results if isinstance(result, InputError)]
    if len(problems) == len(results) and all(f": {NO_LABELS};" in text for text in problems):
        raise InputError(f"{problems[0]}, or use --task classification if each file is one object")
    if len(problems) == len(results) == 1:
        raise InputError(problems[0])
    if not skip_bad or len(problems) == len(results):
        refuse_unreadable(problems, len(results), "files")
    for problem in problems:
        log.warning("skipping %s", problem)
    rows = [
        _Row(entry, scene, number)
        for entry, scene in results
        if isinstance(scene, StagedScene)
        for number in range(len(scene.areas))
    ]
    return rows, problems


def _without_leaks(rows: Sequence[_Row]) -> list[_Row]:
    """Leaves out the areas that the source also puts in a more held-out split."""
    splits = [row.entry.split or "train" for row in rows]
    leaks = has_later_twin([row.area.digest for row in rows], splits)
    if leaks.any():
        log.warning(
            "leaving out %d areas that have a copy in a held-out split, such as those of %s",
            leaks.sum(),
            rows[int(leaks.argmax())].entry.id,
        )
    return [row for row, leak in zip(rows, leaks, strict=True) if not leak]


def _classes_of_codes(rows: Sequence[_Row]) -> Classes:
    """A class for each code, but not for a negative one or LAS's 0, which mean no label."""
    codes = {
        code
        for row in rows
        for code in row.area.code_counts
        if code > 0 or (code == 0 and not row.entry.has_asprs_codes)
    }
    if not codes:
        raise InputError(
            f"no point has a label: the files have only {_listed(rows)}; if their labels are in "
            "another field, name it with --labels"
        )
    if len(codes) > _MAX_UNNAMED_CLASSES:
        raise InputError(
            f"the labels have {len(codes):,} different values, too many for classes; name the "
            "right field with --labels, or list the codes to learn in a classes.toml"
        )
    return Classes.of_codes(codes, asprs=all(row.entry.has_asprs_codes for row in rows))


def _listed(rows: Sequence[_Row]) -> str:
    codes = sorted({code for row in rows for code in row.area.code_counts})
    text = ", ".join(map(str, codes[:12])) + ", ..." * (len(codes) > 12)
    return f"the code{'s' * (len(codes) > 1)} {text}"


def _strata(counts: np.ndarray) -> np.ndarray:
    """Each area's rarest well-represented class. An area without labels gets the commonest."""
    overall = counts.sum(axis=0) / counts.sum()
    enough = _WELL_REPRESENTED * overall * counts.sum(axis=1, keepdims=True)
    rarest = np.where((counts > 0) & (counts >= enough), overall, np.inf).argmin(axis=1)
    return np.where(counts.any(axis=1), rarest, overall.argmax())


def _summary(row: _Row, stratum: int, class_counts: Sequence[int]) -> Summary:
    entry, area = row.entry, row.area
    return Summary(
        id=f"{entry.id}#{row.number}",
        label=stratum,
        split=entry.split or "train",
        group=None,
        digest=area.digest,
        count=sum(area.code_counts.values()),
        extent=area.extent,
        attributes=area.attributes,
        attribute_checksum=area.checksum,
        file=entry.id,
        class_counts=class_counts,
        corner=area.corner,
        footprint=area.footprint,
    )


def _with_test_split(records: Records) -> Records:
    train = rows_to_cut_from([cloud.split for cloud in records.clouds])
    test = train[choose_held_out_areas(records, train, TEST_SHARE, seed=0)]
    if not len(test):
        return records
    log.info("no test split given: holding out %d of %d areas", len(test), len(train))
    clouds = list(records.clouds)
    for row in test:
        clouds[row] = dataclasses.replace(clouds[row], split="test")
    return dataclasses.replace(records, clouds=clouds, test_was_cut=True)
