"""Arrays of points, and archives of named arrays, from any source.

An array needs only `shape`, `dtype` and `__array__`: it is read after its size is checked.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import ATTRIBUTES, check_count
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.columns import MAX_COLUMNS, WIDE, TableFields, has_axes, roles, select
from tfrecords_tools.readers.limits import check_arrays
from tfrecords_tools.readers.meshes.mesh import sample_triangles
from tfrecords_tools.readers.organised import organised_rows

POINT_KEYS = ("points", "xyz", "pos", "positions", "coords", "coord", "vertices", "data")
ATTRIBUTE_KEYS = {
    "normals": ("normals", "normal"),
    "colour": ("colour", "colours", "color", "colors", "rgb"),
    "intensity": ("intensity", "intensities"),
}


def array_fields(array: Any, columns: str | None) -> TableFields:
    """Names the columns of an array: `(n, 3 or more)`, its transpose, organised or structured."""
    check_arrays([array])
    if array.dtype.kind == "O":
        raise InputError("holds objects, not numbers; pickled objects are never loaded")
    if names := array.dtype.names:
        rows = np.asarray(array).ravel()
        table = [rows[name] if _is_real(rows.dtype[name]) else None for name in names]
        return select(table, names, columns)
    if not _is_real(array.dtype):
        raise InputError(f"holds {array.dtype} values, not real numbers")
    shape: tuple[int, ...] = array.shape or ()
    if len(shape) > 2:
        shape = tuple(size for size in shape[:-1] if size != 1) + shape[-1:]
    is_grid = len(shape) == 3 and 3 <= shape[2] <= MAX_COLUMNS
    if not is_grid and (len(shape) != 2 or min(shape) > MAX_COLUMNS):
        raise InputError(
            f"has shape {array.shape}; expected one cloud as (n, 3), with any attributes after "
            "x, y, z"
        )
    if math.prod(shape) == 0:
        raise InputError("has no points")
    values = np.asarray(array).reshape(shape)
    if values.dtype.kind == "u":
        # The type is that of the coordinates, and says nothing of the depth of a colour.
        values = values.astype(np.promote_types(values.dtype, np.float32))
    if is_grid:
        values = organised_rows(values)
    elif shape[1] > MAX_COLUMNS or (shape[0] == 3 and shape[1] >= WIDE):
        values = values.T
    return select(list(values.T), None, columns)


def names_points(keys: Collection[str]) -> bool:
    """Whether arrays of these lower-case names include the coordinates."""
    return has_axes(list(keys)) or any(key in keys for key in POINT_KEYS)


def archive_fields(
    arrays: Mapping[str, Any], columns: str | None, file_bytes: int | None = None
) -> Fields:
    """Finds the points and their attributes among named arrays, from a file of `file_bytes`."""
    arrays = {key.casefold(): array for key, array in arrays.items()}
    if has_axes(list(arrays)):
        return _column_fields(arrays, columns, file_bytes)
    if len(arrays) != 1 and not names_points(arrays):
        raise InputError(
            f"holds {len(arrays)} arrays ({', '.join(map(repr, list(arrays)[:8]))}); keep one "
            "cloud in a file, and name its coordinates 'points'"
        )
    points = arrays.pop(next(key for key in (*POINT_KEYS, *arrays) if key in arrays))
    extras = {
        name: arrays[key] for name, keys in ATTRIBUTE_KEYS.items() for key in keys if key in arrays
    }
    faces = [arrays["faces"]] if "faces" in arrays else []
    check_arrays([points, *faces, *extras.values()], file_bytes)
    fields = array_fields(points, columns)
    if faces and _size(faces[0]):
        vertices = np.stack([fields[axis] for axis in "xyz"], axis=1)
        return sample_triangles(vertices, np.asarray(faces[0]))
    count = len(fields["x"])
    for name, array in extras.items():
        if not _is_real(array.dtype) or not _size(array) or _size(array) % count:
            raise InputError(f"has {count:,} points, but its {name} has the shape {array.shape}")
        values = np.asarray(array)
        is_transposed = values.shape[-1:] == (count,) and len(values) != count
        table = values.reshape(-1, count) if is_transposed else values.reshape(count, -1).T
        fields |= dict(zip(ATTRIBUTES[name], table, strict=False))
    return fields


def archive_rows(arrays: Mapping[str, Any], columns: str | None, file_bytes: int) -> Fields:
    """`archive_fields` for a scene: a mesh's vertices, and other arrays as further columns."""
    arrays = {key.casefold(): array for key, array in arrays.items() if key.casefold() != "faces"}
    fields = archive_fields(arrays, columns, file_bytes)
    assert isinstance(fields, TableFields)
    table = list(zip(fields.names, fields.columns, strict=True))
    read = {name for name, column in table if column is not None}
    others = {key: a for key, a in arrays.items() if key not in read and _size(a) > 1}
    count = len(fields["x"])
    fitting = {k: a for k, a in others.items() if a.dtype.kind in "biuf" and _size(a) == count}
    check_arrays(fitting.values(), file_bytes)
    table = [(name, column) for name, column in table if name in read or name not in arrays]
    for key, array in others.items():
        # Of an array that cannot be a column, only the type and the shape are of use.
        kind = float if array.dtype.kind in "biuf" else str
        stand_in = np.broadcast_to(np.zeros((), kind), array.shape)
        table.append((key, np.asarray(array) if key in fitting else stand_in))
    return TableFields(fields, [column for _, column in table], [name for name, _ in table])


def _column_fields(
    arrays: Mapping[str, Any], columns: str | None, file_bytes: int | None
) -> Fields:
    """Reads an archive with an array for each column. Arrays of another size are no columns."""
    names = list(arrays)
    sizes = {_size(arrays[names[roles(names)[axis]]]) for axis in "xyz"}
    if len(sizes) > 1:
        raise InputError("has arrays x, y and z of different sizes")
    used = {k: a for k, a in arrays.items() if _is_real(a.dtype) and _size(a) in sizes}
    check_count(max(sizes))
    check_arrays(used.values(), file_bytes)
    return select(
        [np.ravel(used[name]) if name in used else None for name in names], names, columns
    )


def _is_real(dtype: np.dtype) -> bool:
    return dtype.kind in "fiu"


def _size(array: Any) -> int:
    return math.prod(array.shape or ())
