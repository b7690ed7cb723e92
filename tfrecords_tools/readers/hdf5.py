"""An HDF5 file that holds one cloud. Files of many labelled clouds are in `sources.hdf5`."""

from pathlib import Path

import h5py

from tfrecords_tools.cloud import Fields
from tfrecords_tools.readers.arrays import archive_fields, archive_rows, names_points


def read(path: Path, columns: str | None) -> Fields:
    """Reads the points among the file's arrays."""
    with h5py.File(path) as file:
        return archive_fields(datasets(file), columns, path.stat().st_size)


def read_rows(path: Path, columns: str | None) -> Fields:
    """Also reads the arrays that may hold labels."""
    with h5py.File(path) as file:
        return archive_rows(datasets(file), columns, path.stat().st_size)


def datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """The arrays of the group that holds the points, unread, by lower-case name.

    That is the top level, or else the only such group. Failing both, all arrays come by path.
    """
    top = {key.casefold(): item for key, item in file.items() if isinstance(item, h5py.Dataset)}
    if names_points(top) or [item.ndim > 1 for item in top.values()] == [True]:
        return top
    paths: list[str] = []
    file.visit(paths.append)
    arrays = {path: item for path in paths if isinstance(item := file[path], h5py.Dataset)}
    groups: dict[str, dict[str, h5py.Dataset]] = {}
    for path, array in arrays.items():
        group, _, name = path.rpartition("/")
        groups.setdefault(group, {})[name.casefold()] = array
    named = [group for group in groups.values() if names_points(group)]
    return named[0] if len(named) == 1 else top | arrays
