"""An HDF5 file that holds one cloud. Files of many labelled clouds are in `sources.hdf5`."""

from pathlib import Path

import h5py

from tfrecords_tools.cloud import Fields
from tfrecords_tools.readers.arrays import archive_fields


def read(path: Path, columns: str | None) -> Fields:
    """Reads the points among the file's top-level arrays."""
    with h5py.File(path) as file:
        return archive_fields(datasets(file), columns)


def datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """The file's top-level arrays, unread, by lower-case name."""
    return {key.casefold(): item for key, item in file.items() if isinstance(item, h5py.Dataset)}
