"""Finds the labelled clouds in a folder, a manifest or HDF5 files, without reading them."""

from pathlib import Path

from tfrecords_tools.conventions import Conventions
from tfrecords_tools.errors import InputError
from tfrecords_tools.sources import hdf5
from tfrecords_tools.sources.base import SCENE_HINT, Reading, Source, split_name
from tfrecords_tools.sources.folders import children, folder_source
from tfrecords_tools.sources.manifest import is_manifest, manifest_source
from tfrecords_tools.sources.public import public_source

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")


def find_source(
    path: Path,
    up: str | None = None,
    columns: str | None = None,
    *,
    defaults: Conventions | None = None,
) -> Source:
    """Recognises the layout at `path`. The options are those of `read_cloud`.

    A public set's own up axis and columns come before the `defaults`.
    """
    return _recognise(path, Reading.of(up, columns, defaults))


def _recognise(path: Path, reading: Reading) -> Source:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if source := public_source(path, reading.up):
        return source
    if path.is_file():
        if path.suffix.lower() in hdf5.SUFFIXES:
            return hdf5.hdf5_source([path], reading)
        if path.suffix.lower() in _MANIFEST_SUFFIXES:
            return manifest_source(path, reading)
        raise InputError(
            f"{path}: is not a data set; give a folder, a CSV manifest or an HDF5 file, and "
            f"unpack an archive first; {SCENE_HINT}"
        )

    inside = children(path)
    for child in inside:
        if child.name.casefold() == "manifest.csv":
            return manifest_source(child, reading)
    if files := [child for child in inside if child.suffix.lower() in hdf5.SUFFIXES]:
        return hdf5.hdf5_source(files, reading)
    folders = [child for child in inside if child.is_dir()]
    if len(folders) == 1 and _is_wrapper(folders[0]):
        return _recognise(folders[0], reading)
    return folder_source(path, reading)


def _is_wrapper(folder: Path) -> bool:
    """Whether a lone folder is what unpacking an archive leaves, and not a class or a split."""
    if split_name(folder.name):
        return False
    below = [child for child in children(folder) if child.is_dir()]
    deeper = [x for child in below if split_name(child.name) for x in children(child) if x.is_dir()]
    return bool(deeper or any(not split_name(x.name) for x in below) or public_source(folder))


def is_collection(file: Path) -> bool:
    """Whether a file lists or holds labelled clouds, instead of being one."""
    if file.suffix.lower() in hdf5.SUFFIXES:
        return hdf5.has_labelled_clouds(file)
    return file.suffix.lower() in _MANIFEST_SUFFIXES and is_manifest(file)
