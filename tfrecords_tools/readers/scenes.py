"""Reads a whole scan, with one row for each row of its file."""

import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from tfrecords_tools.cloud import Fields, SampledFields, check_axes_not_degrees
from tfrecords_tools.conventions import SCENE_ATTRIBUTES, Conventions, parse_unit, parse_up
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.readers import reader_of, reading
from tfrecords_tools.readers.columns import TableFields, plain, select
from tfrecords_tools.readers.labels import as_codes, label_places, read_side_file, side_files
from tfrecords_tools.scene import Scene

type LabelField = str | int | Literal[False] | None

_RETURN_NAMES = {
    "return_number": ("returnnumber", "returnnum", "returnno", "returnindex", "return"),
    "number_of_returns": ("numberofreturns", "numreturns", "nreturns", "returncount", "returns"),
}
_NO_DEFAULTS = Conventions()
_IN_METRES = (".e57", ".bin")


def is_las(path: PathLike) -> bool:
    """Whether a file is LAS or LAZ, by its name."""
    return Path(path).suffix.lower() in (".las", ".laz")


def read_scene(
    path: PathLike,
    up: str | None = None,
    columns: str | None = None,
    labels: LabelField = None,
    attributes: Collection[str] = SCENE_ATTRIBUTES,
    defaults: Conventions | None = _NO_DEFAULTS,
) -> Scene:
    """Reads every row of a point file, with its class codes if it has any.

    >>> tfrecords_tools.read_scene("scan.laz").codes

    Args:
        path: a point file, or a PLY mesh, whose vertices are read.
        up: the file's up axis, whatever its format says.
        columns: where a table or array keeps its coordinates, as for `read_cloud`.
        labels: the field that holds the codes: its name in any letter case, or a column's number
            counted from 1. By default it is LAS's classification, a field with a name such as
            `label` or `class`, or a `.label`, `.seg` or `.labels` file. `False` reads no codes.
        attributes: which of normals, colour, intensity and returns to keep, if the file has them.
        defaults: the up axis and the columns of a file that does not state its own.

    Raises:
        InputError: with the file's name and what is wrong with it.
    """
    return Scene.joined(list(scene_chunks(path, up, columns, labels, attributes, defaults)))


def scene_chunks(
    path: PathLike,
    up: str | None = None,
    columns: str | None = None,
    labels: LabelField = None,
    attributes: Collection[str] = SCENE_ATTRIBUTES,
    defaults: Conventions | None = _NO_DEFAULTS,
    unit: str = "m",
) -> Iterator[Scene]:
    """Yields the rows of `read_scene` in consecutive runs, all in one frame.

    LAS and LAZ of any size come in chunks of about a million points, and other formats as one
    chunk. A chunk whose return numbers are all zero lacks `returns`. `unit` is that of a file which
    states none.
    """
    path, defaults = Path(path), defaults or _NO_DEFAULTS
    up = parse_up(up) if up else defaults.up_for(path.name)
    field = labels if labels is None or labels is False else str(labels)
    with reading(path, streamed=is_las(path)):
        if is_las(path):
            chunks = reader_of(path).scene_chunks(path, field, attributes, parse_unit(unit))
        else:
            whole = _read_whole(path, defaults.columns_for(columns), field, attributes)
            size = 1 if path.suffix.lower() in _IN_METRES else parse_unit(unit)
            chunks = [
                whole if size == 1 else dataclasses.replace(whole, points=whole.points * size)
            ]
        for number, chunk in enumerate(chunks):
            with np.errstate(all="ignore"):
                if number == 0 and chunk.valid.any():
                    rows = slice(None) if chunk.valid.all() else chunk.valid
                    check_axes_not_degrees(list(chunk.points[rows].T))
                chunk = chunk.upright(up)
            yield chunk


def count_rows(path: PathLike) -> int | None:
    """How many rows a LAS or LAZ file announces. Other formats give `None`."""
    path = Path(path)
    if not is_las(path):
        return None
    with reading(path, streamed=True):
        return reader_of(path).count_rows(path)


def _read_whole(
    path: Path,
    columns: str | None,
    labels: str | Literal[False] | None,
    attributes: Collection[str],
) -> Scene:
    reader = reader_of(path)
    with np.errstate(all="ignore"):
        fields = getattr(reader, "read_rows", reader.read)(path, columns)
        if isinstance(fields, SampledFields):
            raise InputError(
                "is a mesh, but a scene is made of points; save its vertices, or points on its "
                "surface, as PLY. If it is one object, use pc-lnl predict"
            )
        table = fields if isinstance(fields, TableFields) else TableFields(fields)
        codes, places = (None, []) if labels is False else _codes(path, table, labels)
        fields = {**_without(table, places, columns), **_returns(table)}
        scene = Scene.from_fields(fields, attributes)
    if not scene.valid.any():
        raise InputError("has no finite point" if len(scene.valid) else "has no points")
    return dataclasses.replace(scene, codes=codes)


def _codes(
    path: Path, table: TableFields, labels: str | None
) -> tuple[np.ndarray | None, list[int]]:
    """The codes, and the columns that hold them. Several candidates must agree."""
    if labels and not table.columns:
        raise InputError(f"has no field {labels!r}: its format holds no labels")
    count, places = len(table["x"]), label_places(table.names, labels)
    found = {}
    for place in places:
        name = f"field {table.names[place]!r}" if table.names[place] else f"column {place + 1}"
        if any(table.columns[place] is table[axis] for axis in "xyz"):
            raise InputError(
                f"its {name} is taken for a coordinate; correct --labels, or give --columns"
            )
        # A column of class names may stand beside that of their codes.
        if table.columns[place] is not None or all(table.columns[i] is None for i in places):
            key = f"column {place + 1}" if name in found else name
            found[key] = as_codes(table.columns[place], name, count)
    for side in side_files(path) if labels is None else ():
        found[f"file {side.name}"] = read_side_file(side, count)
    first = next(iter(found.values()), None)
    if first is not None and not all(np.array_equal(first, other) for other in found.values()):
        raise InputError(
            f"has different labels in its {' and its '.join(found)}; pick a field with --labels, "
            "or remove the others"
        )
    return first, places


def _without(table: TableFields, places: list[int], columns: str | None) -> Fields:
    """The fields without the labels' columns, which a table without names may have misled."""
    width = next((i for i, name in enumerate(table.names) if name), len(table.names))
    if width > 3 and any(place < width for place in places):
        rest = [None if i in places else table.columns[i] for i in range(width)]
        return {**table.without(range(width)), **select(rest, None, columns)}
    return table.without(places)


def _returns(table: TableFields) -> Fields:
    names = [plain(name).removeprefix("scalar") for name in table.names]
    return {
        role: np.ravel(column)
        for role, aliases in _RETURN_NAMES.items()
        for name, column in zip(names, table.columns, strict=True)
        if name in aliases and column is not None and column.size == len(table["x"])
    }
