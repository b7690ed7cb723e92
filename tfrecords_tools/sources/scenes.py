"""Labelled scenes: one file, a folder of files, or a folder for each split."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfrecords_tools.classes import Classes
from tfrecords_tools.conventions import Conventions
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers import SUFFIXES
from tfrecords_tools.readers.columns import plain
from tfrecords_tools.readers.labels import SIDE_SUFFIXES, side_files
from tfrecords_tools.readers.scenes import is_las, scene_chunks
from tfrecords_tools.scene import Scene
from tfrecords_tools.sources.base import Reading, split_name, stamp_files
from tfrecords_tools.sources.folders import children, cloud_files

CLASSES_FILE = "classes.toml"

_KITTI_NOTES = ("calib.txt", "poses.txt", "times.txt")


@dataclasses.dataclass(frozen=True)
class SceneEntry:
    """One file, and how to read it."""

    id: str
    file: Path
    split: str | None
    reading: Reading
    labels: str | None

    @property
    def has_asprs_codes(self) -> bool:
        """Whether its labels are LAS's classification."""
        return is_las(self.file) and plain(self.labels or "classification") == "classification"

    def chunks(self) -> Iterator[Scene]:
        """Its rows, as `scene_chunks` yields them."""
        how = self.reading
        return scene_chunks(self.file, how.up, how.columns, self.labels, defaults=how.defaults)


@dataclasses.dataclass(frozen=True)
class SceneSource:
    """What to convert for segmentation.

    Attributes:
        entries: the files.
        reading: how they are read.
        labels: the field that holds their codes, if the user named it.
        classes: `None` if each code is to be a class.
        has_own_classes: whether those come from the source's own `classes.toml`.
    """

    entries: Sequence[SceneEntry]
    reading: Reading
    labels: str | None
    classes: Classes | None
    has_own_classes: bool

    @functools.cached_property
    def files(self) -> list[Path]:
        """Those on which the result depends."""
        return [file for entry in self.entries for file in (entry.file, *side_files(entry.file))]

    @property
    def conventions(self) -> Conventions:
        """With these as defaults, other files are read as this source's are."""
        return self.reading.conventions(self.files)

    def stamp(self, options: tuple[object, ...]) -> str:
        """Sums up the options, the classes, the entries, and the files' sizes and times."""
        listing = [(entry.id, entry.split) for entry in self.entries]
        return stamp_files([options, self.labels, self.classes, *listing], self.files)


def find_scenes(
    path: Path,
    reading: Reading,
    classes: Classes | None = None,
    labels: str | None = None,
    default_classes: Classes | None = None,
) -> SceneSource:
    """Lists the scenes at `path`. Their classes are `classes`, their own, or `default_classes`."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    own = None if classes else find_classes_file(path)
    chosen = classes or (Classes.read(own) if own else default_classes)

    root = path.parent if path.is_file() else _unwrapped(path)
    files = [path] if path.is_file() else scene_files(root)
    if not files:
        raise InputError(
            f"{path}: has no point files; the known types are {' '.join(sorted(SUFFIXES))}"
        )
    entries = []
    for file in files:
        name = file.relative_to(root)
        split = next(filter(None, map(split_name, name.parts[:-1])), None)
        entries.append(SceneEntry(name.as_posix(), file, split, reading, labels))
    loose = [entry.file for entry in entries if entry.split is None]
    if 0 < len(loose) < len(entries):
        raise InputError(
            f"{loose[0]}: is not in a split's folder like the other files; splits are named "
            "train, val, validation, test or fold0, fold1, ..."
        )
    return SceneSource(entries, reading, labels, chosen, own is not None)


def scene_files(folder: Path) -> list[Path]:
    """The point files below a folder, without the tables that describe a KITTI sequence."""
    return [
        file
        for file in cloud_files(folder, expected=(".toml", *SIDE_SUFFIXES))
        if not (file.name in _KITTI_NOTES and file.with_name("velodyne").is_dir())
    ]


def find_classes_file(path: Path) -> Path | None:
    """The `classes.toml` in a folder or beside a file, or above it if that folder is a split's."""
    folder = path.absolute().parent if path.is_file() else path.absolute()
    folders = [folder] if path.is_file() else [_unwrapped(folder), folder]
    if split_name(folder.resolve().name) or split_name(folder.name):
        folders.append(folder.parent if split_name(folder.name) else folder.resolve().parent)
    found = (file for f in folders for file in children(f) if file.name.lower() == CLASSES_FILE)
    return next(found, None)


def _unwrapped(folder: Path) -> Path:
    """The folder that unpacking an archive leaves, if `folder` holds nothing else."""
    inside = children(folder)
    if len(inside) == 1 and inside[0].is_dir() and not split_name(inside[0].name):
        return inside[0]
    return folder
