"""The two ways to records: convert a source to a given folder, or open data of any kind."""

import dataclasses
import logging
import os
import shutil
from pathlib import Path
from typing import Self

import platformdirs

from tfrecords_tools.classes import Classes
from tfrecords_tools.conventions import (
    CLASSIFICATION,
    SEGMENTATION,
    TASKS,
    Conventions,
    overridden_formats,
    parse_up,
)
from tfrecords_tools.datasets import BUILT_IN, is_built_in, open_built_in
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, atomic, is_vacant
from tfrecords_tools.readers.columns import plain
from tfrecords_tools.records import migrations
from tfrecords_tools.records.cache import open_cached
from tfrecords_tools.records.index import Records, is_converted
from tfrecords_tools.records.scene_writing import write_scene_records
from tfrecords_tools.records.writing import stamp, write_records
from tfrecords_tools.sources import find_source
from tfrecords_tools.sources.base import Reading, Source
from tfrecords_tools.sources.scenes import SceneSource, find_scenes

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Wanted:
    """The options that depend on the task. `None` stands for one that was not given."""

    task: str | None
    classes: Classes | None
    labels: str | None

    @classmethod
    def of(
        cls, task: str | None, classes: PathLike | Classes | None, labels: str | int | None
    ) -> Self:
        if task is not None and task not in TASKS:
            raise InputError(f"task must be {' or '.join(TASKS)}, not {task!r}")
        if classes and not isinstance(classes, Classes):
            classes = Classes.read(classes)
        field = None if labels is None else str(labels).strip() or None
        return cls(task, classes if isinstance(classes, Classes) else None, field)

    def require(self, data: PathLike, task: str) -> None:
        """Refuses data of this `task` if the options ask for the other."""
        held = (
            "scenes, with a label for each point"
            if task == SEGMENTATION
            else "objects, with one label each"
        )
        if self.task not in (None, task):
            raise InputError(f"{data} holds {held}; that is --task {task}, not {self.task}")
        if task == CLASSIFICATION and (self.classes or self.labels):
            raise InputError(f"{data} holds {held}; --classes and --labels are only for scenes")


def cache_folder() -> Path:
    """Where downloads and conversions made on the way are kept: `$PC_LNL_CACHE`, if set."""
    return Path(os.environ.get("PC_LNL_CACHE") or platformdirs.user_cache_dir("pc-lnl"))


def convert(
    source: PathLike,
    out: PathLike,
    up: str | None = None,
    columns: str | None = None,
    skip_bad: bool = False,
    *,
    task: str | None = None,
    classes: PathLike | Classes | None = None,
    labels: str | int | None = None,
) -> Records:
    """Converts a source to a TFDS data set, which appears at `out` whole or not at all.

    >>> tfrecords_tools.convert("my_folder", "data", up="y").class_names

    Args:
        source: a folder of class folders, a CSV manifest, HDF5 files, or a built-in set's name.
            For segmentation: a labelled file, a folder of them, or a folder for each split.
        out: a new or empty folder, or one that already holds this very conversion.
        up: the source's up axis; by default its formats' or its known layout's own, else Z.
        columns: where its tables keep the coordinates, as for `read_cloud`.
        skip_bad: whether to leave out unreadable clouds instead of refusing.
        task: `"classification"` or `"segmentation"`; by default that of converted records, else
            classification.
        classes: for segmentation, a `classes.toml`; by default the source's own, else each code
            is a class.
        labels: for segmentation, the field that holds the codes, as for `read_scene`.
    """
    out = Path(out).absolute()
    there = _open_verified(out) if is_converted(out) else None
    if is_converted(Path(source)) or _is_built_in(source):
        ready = open_data(source, up, columns, task=task, classes=classes, labels=labels)
        if not (there and ready.matches(_own_fingerprint(there))):
            _require_vacant(out)
            with atomic(out) as draft:
                shutil.copytree(ready.path, draft)
        return Records.open(out)

    found = _find(Path(source), up, columns, _Wanted.of(task, classes, labels))
    if there and _is_current(there, found, skip_bad):
        log.info("%s is up to date", out)
        return there
    _require_vacant(out)
    _write(found, out, skip_bad)
    return Records.open(out)


def open_data(
    data: PathLike | Records,
    up: str | None = None,
    columns: str | None = None,
    skip_bad: bool = False,
    *,
    defaults: Conventions | None = None,
    task: str | None = None,
    classes: PathLike | Classes | None = None,
    labels: str | int | None = None,
    default_classes: Classes | None = None,
) -> Records:
    """Opens a converted folder or a built-in set, or converts any other source into the cache.

    The options are those of `convert`. A source is converted again only after it changes.
    `defaults` hold where neither an option, a file nor a known layout decides, and
    `default_classes` for a source that has no `classes.toml`. Converted records keep their classes.

    >>> tfrecords_tools.open_data("shapes").rows("test")
    """
    wanted = _Wanted.of(task, classes, labels)
    if isinstance(data, Records):
        return _as_converted(data, up, columns, wanted)
    if _is_built_in(data):
        wanted.require(data, CLASSIFICATION)
        return _as_converted(open_built_in(str(data), cache_folder()), up, columns, wanted)
    path = Path(data)
    if is_converted(path):
        return _as_converted(_open_verified(path), up, columns, wanted)
    if not path.exists():
        raise InputError(
            f"{data}: no such file, folder or built-in data set ({', '.join(BUILT_IN)})"
        )

    found = _find(path, up, columns, wanted, defaults, default_classes)

    def write(out: Path) -> None:
        what = "scenes" if isinstance(found, SceneSource) else "clouds"
        log.info("converting %d %s from %s", len(found.entries), what, data)
        _write(found, out, skip_bad)

    key: tuple[object, ...] = (path.resolve(), found.conventions.up, found.conventions.columns)
    if found.reading.columns != found.conventions.columns:
        key += ("default columns",)
    if isinstance(found, SceneSource):
        # An edit of the source's own classes replaces its conversion. Other classes get their own.
        key += (SEGMENTATION, found.labels, None if found.has_own_classes else found.classes)
    return open_cached(cache_folder() / "converted", key, stamp(found), skip_bad, write)


def _find(
    path: Path,
    up: str | None,
    columns: str | None,
    wanted: _Wanted,
    defaults: Conventions | None = None,
    default_classes: Classes | None = None,
) -> Source | SceneSource:
    if wanted.task == SEGMENTATION:
        reading = Reading.of(up, columns, defaults)
        return find_scenes(path, reading, wanted.classes, wanted.labels, default_classes)
    if wanted.classes or wanted.labels:
        raise InputError("--classes and --labels are for scenes; add --task segmentation")
    return find_source(path, up, columns, defaults=defaults)


def _open_verified(path: Path) -> Records:
    records = Records.open(path)
    records.verify()
    return records


def _own_fingerprint(records: Records) -> str:
    """The fingerprint in the format that the records were written in."""
    return records.fingerprint() if records.checksums else records.format_1_fingerprint


def _is_built_in(data: PathLike) -> bool:
    """A file or folder of the same name comes first."""
    return is_built_in(str(data)) and not Path(data).exists()


def _as_converted(
    records: Records, up: str | None, columns: str | None, wanted: _Wanted
) -> Records:
    wanted.require(records.path, records.task)
    if wanted.classes and wanted.classes != records.classes:
        raise InputError(
            f"{records.path} is already converted, with other classes or codes "
            f"({', '.join(records.class_names)}); convert the source again to change them"
        )
    if wanted.labels and plain(wanted.labels) != plain(records.label_field or ""):
        raise InputError(
            f"{records.path} is already converted, with --labels "
            f"{records.label_field or '(none)'}; convert the source again to change them"
        )
    up = up and parse_up(up)
    names = (cloud.id for cloud in records.clouds)
    rotated = set(overridden_formats(names, up) if up else ()) - set(records.overridden_formats)
    if (up and up != records.up) or rotated or (columns and columns != records.columns):
        axis = "the up axis of its format" if rotated else f"--up {records.up}"
        raise InputError(
            f"{records.path} is already converted, with {axis} and "
            f"--columns {records.columns or '(none)'}; convert the source again to change them"
        )
    return records


def _is_current(records: Records, source: Source | SceneSource, skip_bad: bool) -> bool:
    is_format_1 = not records.checksums
    now = (
        migrations.source_stamp(source)
        if is_format_1 and isinstance(source, Source)
        else stamp(source)
    )
    is_same = records.source_stamp == now and records.conventions == source.conventions
    return is_same and (skip_bad or not records.skipped)


def _require_vacant(out: Path) -> None:
    if not is_vacant(out):
        what = "a conversion of other data or options" if is_converted(out) else "other files"
        raise InputError(f"{out} already holds {what}; choose another --out, or delete it")


def _write(source: Source | SceneSource, out: Path, skip_bad: bool) -> None:
    with atomic(out) as draft:
        draft.mkdir()
        if isinstance(source, SceneSource):
            write_scene_records(source, draft, skip_bad)
        else:
            write_records(source, draft, skip_bad)
