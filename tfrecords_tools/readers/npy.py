"""NPY and NPZ files, never unpickled."""

import functools
import io
import math
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import check_whole
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.arrays import archive_fields, archive_rows, array_fields
from tfrecords_tools.readers.limits import check_arrays

_MAX_HEADER_BYTES = 2**14


class _StoredArray:
    """An array of which only the header is read, until NumPy asks for its values."""

    def __init__(self, open_file: Callable[[], IO[bytes]], size: int) -> None:
        self._open = open_file
        with open_file() as file:
            head = io.BytesIO(file.read(_MAX_HEADER_BYTES))
        is_first_version = npy.read_magic(head) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        self.shape, _, self.dtype = read_header(head)
        if not self.dtype.hasobject:
            announced = math.prod(self.shape) * self.dtype.itemsize
            check_whole(announced, min(announced, size - head.tell()), "bytes")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        with self._open() as file:
            return npy.read_array(file, allow_pickle=False)


def read(path: Path, columns: str | None) -> Fields:
    """Reads an array of points, or an archive that holds one."""
    return _read(path, columns, archive_fields)


def read_rows(path: Path, columns: str | None) -> Fields:
    """Also reads those arrays of an archive that may hold labels."""
    return _read(path, columns, archive_rows)


def _read(path: Path, columns: str | None, from_archive: Callable[..., Fields]) -> Fields:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*created on Python 2")
        return _read_arrays(path, columns, from_archive)


def _read_arrays(path: Path, columns: str | None, from_archive: Callable[..., Fields]) -> Fields:
    size = path.stat().st_size
    with path.open("rb") as file:
        magic = file.read(len(npy.MAGIC_PREFIX))
    if magic == npy.MAGIC_PREFIX:
        array = _StoredArray(lambda: path.open("rb"), size)
        check_arrays([array])
        return array_fields(array if array.dtype.hasobject else np.load(path, "r"), columns)
    if not magic.startswith(b"PK"):
        raise InputError(
            "is not a NumPy file: it may be misnamed, or a pickle, which is not loaded"
        )
    with zipfile.ZipFile(path) as archive:
        arrays = {
            member.filename.removesuffix(".npy"): _StoredArray(
                functools.partial(archive.open, member), member.file_size
            )
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }
        return from_archive(arrays, columns, size)
