"""E57: one or more scans, each with its pose."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import check_count, check_whole
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.scanners.scans import joined, placed, with_gaps

try:
    from pye57 import libe57
except ImportError:
    libe57 = None

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ", "cartesianInvalidState")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation", "sphericalInvalidState")
_ATTRIBUTES = {
    "intensity": "intensity",
    "colorRed": "red",
    "colorGreen": "green",
    "colorBlue": "blue",
}
_DEPTHS = {(0, 255): "uint8", (0, 65535): "uint16"}
_BLOCK_POINTS = 2**18


def read(path: Path, columns: str | None) -> Fields:
    """Reads the valid points of all scans as one cloud."""
    return joined(block for block, _ in _read_blocks(path))


def read_rows(path: Path, columns: str | None) -> Fields:
    """Reads all scans, with NaN for each invalid point."""
    return with_gaps(_read_blocks(path))


def _read_blocks(path: Path) -> Iterator[tuple[Fields, np.ndarray]]:
    if libe57 is None:
        raise InputError('is an E57 file, which needs: pip install ".[formats]"')
    with path.open("rb") as file:
        head = file.read(24)
    if not head.startswith(b"ASTM-E57"):
        raise InputError("does not start as an E57 file does: it may be misnamed")
    announced = int.from_bytes(head[16:], "little")
    check_whole(announced, min(announced, path.stat().st_size), "bytes")
    with contextlib.closing(libe57.ImageFile(str(path), "r")) as image:
        listed = image.root()["data3D"]
        scans = [listed[i] for i in range(len(listed))]
        check_count(sum(scan["points"].childCount() for scan in scans))
        for scan in scans:
            yield from _blocks(image, scan)


def _blocks(image: Any, scan: Any) -> Iterator[tuple[Fields, np.ndarray]]:
    """The valid points of each block, and which of its rows those are."""
    count = scan["points"].childCount()
    if count == 0:
        return
    prototype = libe57.StructureNode(scan["points"].prototype())
    *axes, invalid = _CARTESIAN if prototype.isDefined(_CARTESIAN[0]) else _SPHERICAL
    names = [*axes, *filter(prototype.isDefined, (invalid, *_ATTRIBUTES))]
    arrays = {name: np.empty(min(count, _BLOCK_POINTS)) for name in names}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(image, name, array, len(array), True, True))
    rotation, translation = _pose(scan)

    held = 0
    with contextlib.closing(scan["points"].reader(buffers)) as reader:
        while size := reader.read():
            held += size
            present = arrays[invalid][:size] == 0 if invalid in arrays else np.ones(size, bool)
            rows = slice(size) if present.all() else np.flatnonzero(present)
            values = [arrays[axis][rows] for axis in axes]
            points = np.stack(values if invalid in _CARTESIAN else _cartesian(*values), axis=1)
            fields = dict(placed(points, rotation, translation)) | {
                column: arrays[name][rows].astype(_depth(prototype[name]))
                for name, column in _ATTRIBUTES.items()
                if name in arrays
            }
            yield fields, present
    check_whole(count, held)


def _pose(scan: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rotation, for points as rows, and the translation. A scan may lack either."""

    def values(part: str, names: str) -> list[float]:
        is_given = scan.isDefined(f"pose/{part}")
        return [scan["pose"][part][name].value() if is_given else 0.0 for name in names]

    quaternion = values("rotation", "xyzw")
    rotation = Rotation.from_quat(quaternion).as_matrix().T if any(quaternion) else np.eye(3)
    return rotation, np.array(values("translation", "xyz"))


def _cartesian(distance: np.ndarray, azimuth: np.ndarray, elevation: np.ndarray) -> list[Any]:
    level = distance * np.cos(elevation)
    return [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]


def _depth(field: Any) -> str:
    """The type that holds a field, which tells its full scale where it declares 8 or 16 bits."""
    limits = (field.minimum(), field.maximum()) if isinstance(field, libe57.IntegerNode) else (0, 0)
    return _DEPTHS.get(limits, "float32")
