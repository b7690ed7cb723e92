"""Reads one object from a file. A module per family of formats, imported when first needed."""

import contextlib
import importlib
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType

import numpy as np

from tfrecords_tools.cloud import Cloud
from tfrecords_tools.conventions import ATTRIBUTES, MAX_FILE_BYTES, Conventions, format_up, parse_up
from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import PathLike
from tfrecords_tools.readers.scanners.kitti import is_scan

_MODULES = {
    **dict.fromkeys([".xyz", ".txt", ".csv", ".tsv", ".asc", ".pts"], "text"),
    **dict.fromkeys([".glb", ".gltf"], "meshes.gltf"),
    **dict.fromkeys([".step", ".stp"], "meshes.step"),
    **dict.fromkeys([".las", ".laz"], "scanners.las"),
    **dict.fromkeys([".npy", ".npz"], "npy"),
    **dict.fromkeys([".h5", ".hdf5"], "hdf5"),
    ".obj": "meshes.obj",
    ".stl": "meshes.stl",
    ".3mf": "meshes.threemf",
    ".drc": "meshes.draco",
    ".off": "meshes.off",
    ".ply": "meshes.ply",
    ".pcd": "scanners.pcd",
    ".ptx": "scanners.ptx",
    ".bin": "scanners.kitti",
    ".e57": "scanners.e57",
}

SUFFIXES = frozenset(_MODULES)


def is_cloud_file(path: Path) -> bool:
    """Whether a file that was found in a folder is of a type that `read_cloud` reads."""
    suffix = path.suffix.lower()
    return is_scan(path) if suffix == ".bin" else suffix in SUFFIXES


def holds_meshes(path: Path) -> bool:
    """Whether a file's format is one for meshes. PLY serves scans as well, and does not count."""
    module = _MODULES.get(path.suffix.lower(), "")
    return module.startswith("meshes.") and module != "meshes.ply"


def read_cloud(
    path: PathLike,
    columns: str | None = None,
    attributes: Collection[str] = ATTRIBUTES,
    *,
    up: str | None = None,
    defaults: Conventions | None = None,
) -> Cloud:
    """Reads a point file's finite rows, or an area-weighted sample of a mesh's surface.

    The cloud is rotated so that +Z is up. Its up axis is `up`, else its format's own, else that of
    `defaults`. If none of them says, it keeps the file's axes and `is_upright` is false.

    >>> tfrecords_tools.read_cloud("scan.csv", columns="time,x,y,z,intensity").attributes

    Args:
        path: a file with one of `SUFFIXES`, in any letter case.
        columns: where a table or array keeps its coordinates: three header names, three numbers
            counted from 1, or a name for each column in turn, such as `"time,x,y,z,intensity"`.
        attributes: which of normals, colour and intensity to keep, if the file has them.
        up: the file's up axis, whatever its format says.
        defaults: the up axis and the columns of a file that does not state its own.

    Raises:
        InputError: with the file's name and what is wrong with it.
    """
    path = Path(path)
    up = parse_up(up) if up else defaults.up_for(path.name) if defaults else format_up(path.name)
    columns = defaults.columns_for(columns) if defaults else columns
    with reading(path), np.errstate(all="ignore"):
        cloud = Cloud.from_fields(reader_of(path).read(path, columns), attributes)
    return cloud.upright(up) if up else cloud


@contextlib.contextmanager
def reading(path: Path, streamed: bool = False) -> Iterator[None]:
    """Refuses what no reader takes, and puts the file's name on any error in reading it.

    A file that is `streamed` may have any size.
    """
    suffix = path.suffix.lower()
    failure = f"is not a readable {suffix[1:].upper()} file: it may be damaged or misnamed"
    with as_input_error(path, failure, detail=False):
        if not path.is_file():
            raise InputError("is not a file" if path.exists() else "no such file")
        if suffix not in SUFFIXES:
            raise InputError(f"unknown file type; use one of {' '.join(sorted(SUFFIXES))}")
        size = path.stat().st_size
        if size == 0:
            raise InputError("is empty")
        if size > MAX_FILE_BYTES and not streamed:
            raise InputError(f"is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB")
        yield


def reader_of(path: Path) -> ModuleType:
    """The module that reads a file.

    Its `read` gives an object's fields. If those are not the file's rows, it may also have
    `read_rows`, which gives a scene's.
    """
    return importlib.import_module(f"{__name__}.{_MODULES[path.suffix.lower()]}")


def read_points(path: PathLike, columns: str | None = None) -> np.ndarray:
    """Reads only the coordinates of `read_cloud`: `(n, 3)` float64.

    They are in the file's own axes, except that a format with an up axis is rotated to Z up.

    >>> tfrecords_tools.read_points("scan.laz").mean(axis=0)
    """
    return read_cloud(path, columns, attributes=()).points
