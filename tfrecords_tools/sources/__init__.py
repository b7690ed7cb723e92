"""Finds the labelled clouds in a folder, a manifest or HDF5 files, without reading them."""

import dataclasses
from pathlib import Path

from tfrecords_tools.conventions import parse_up
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.columns import check_columns
from tfrecords_tools.sources import hdf5
from tfrecords_tools.sources.base import Source, split_name
from tfrecords_tools.sources.folders import children, folder_source
from tfrecords_tools.sources.manifest import is_manifest, manifest_source
from tfrecords_tools.sources.public import public_source

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")


def find_source(
    path: Path, up: str | None = None, columns: str | None = None, usual_up: str = "z"
) -> Source:
    """Recognises the layout at `path`. Up is `up`, else a public set's own, else the usual."""
    if columns:
        check_columns(columns)
    source = _recognise(path, columns)
    known_up = source.up if source.is_public else usual_up
    return dataclasses.replace(source, up=parse_up(up or known_up))


def _recognise(path: Path, columns: str | None) -> Source:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if source := public_source(path):
        return source
    if path.is_file():
        if path.suffix.lower() in hdf5.SUFFIXES:
            return hdf5.hdf5_source([path], columns)
        if path.suffix.lower() in _MANIFEST_SUFFIXES:
            return manifest_source(path, columns)
        raise InputError(
            f"{path}: is not a data set; give a folder, a CSV manifest or an HDF5 file, and "
            "unpack an archive first"
        )

    inside = children(path)
    for child in inside:
        if child.name.casefold() == "manifest.csv":
            return manifest_source(child, columns)
    if files := [child for child in inside if child.suffix.lower() in hdf5.SUFFIXES]:
        return hdf5.hdf5_source(files, columns)
    folders = [child for child in inside if child.is_dir()]
    if len(folders) == 1 and _is_wrapper(folders[0]):
        return _recognise(folders[0], columns)
    return folder_source(path, columns)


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
