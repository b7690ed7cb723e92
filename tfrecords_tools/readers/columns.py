"""Decides which columns of a table hold the coordinates and the attributes."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import ATTRIBUTES, DefaultColumns
from tfrecords_tools.errors import InputError

MAX_COLUMNS = 64
"""The most columns without names. A wider table is not a point on each row."""

WIDE = 10
"""From this many columns on, a table with fewer rows than columns is not a point on each row."""

_AXES = ("x", "y", "z")
_ALIASES = {
    **{
        form.format(axis): axis
        for axis in _AXES
        for form in ("{}", "pos{}", "position{}", "point{}", "coord{}", "{}coord", "{}m", "{}mm")
    },
    **{form.format(axis): f"n{axis}" for axis in _AXES for form in ("n{}", "normal{}")},
    **{f"points{i}": axis for i, axis in enumerate(_AXES)},
    **dict.fromkeys(["east", "easting"], "x"),
    **dict.fromkeys(["north", "northing"], "y"),
    **dict.fromkeys(["elevation", "height", "altitude"], "z"),
    **{
        alias: colour
        for colour in ATTRIBUTES["colour"]
        for alias in (colour, colour[0], f"diffuse{colour}")
    },
    **dict.fromkeys(["intensity", "i", "scalarintensity", "reflectance"], "intensity"),
}
UNITS = re.compile(r"\s*[(\[][^()\[\]]*[)\]]")


class TableFields(dict[str, np.ndarray]):
    """The fields of a table, which keep all its columns so that labels can be found there.

    Attributes:
        columns: the values of each. `None` stands for text.
        names: each column's name, which is empty if it has none.
    """

    def __init__(
        self, fields: Fields, columns: Sequence[np.ndarray | None] = (), names: Sequence[str] = ()
    ) -> None:
        super().__init__(fields)
        self.columns = list(columns)
        self.names = [*names, *[""] * len(columns)][: len(columns)]

    def without(self, places: Iterable[int]) -> Fields:
        """The fields that do not come from these columns."""
        dropped = [self.columns[place] for place in places]
        return {role: v for role, v in self.items() if not any(v is c for c in dropped)}


def plain(name: str) -> str:
    """A column's name without case, units or punctuation: `//X (m)` gives `x`."""
    return re.sub(r"[\W_]", "", UNITS.sub("", name).casefold())


def roles(names: Sequence[str]) -> dict[str, int]:
    """The position of each known column. `z` wins over an alias such as `height`."""
    names = [plain(name) for name in names]
    found = {_ALIASES[name]: i for i, name in reversed(list(enumerate(names))) if name in _ALIASES}
    return found | {name: names.index(name) for name in found if name in names}


def has_axes(names: Sequence[str]) -> bool:
    """Whether these column names include all three coordinates."""
    return set(_AXES) <= roles(names).keys()


def named_fields(table: Mapping[str, np.ndarray], columns: str | None = None) -> Fields:
    """Picks the known columns of a table whose columns all have names."""
    return select(list(table.values()), list(table), columns)


def select(
    table: Sequence[np.ndarray | None], header: Sequence[str] | None, columns: str | None
) -> TableFields:
    """Names the columns of `table`, in which `None` stands for a column of text.

    The user's `columns` come first, then the header, then `DefaultColumns`, then the usual layouts.
    """
    header = header or []
    if isinstance(columns, DefaultColumns) and has_axes(header):
        columns = None
    numeric = {i: column for i, column in enumerate(table) if column is not None}
    places = _requested(columns, header, len(table)) if columns else None
    if places is None and has_axes(header):
        places = roles(header)
        if any([plain(name) for name in header].count(axis) > 1 for axis in _AXES):
            raise InputError("its header names a coordinate twice; pick three with --columns")
    if places is None:
        if columns and len(numeric) != 3:
            raise InputError(f"--columns {columns} does not fit its {_describe(header, table)}")
        return TableFields(_usual_layout(numeric, header, table), table, header)
    for axis in _AXES:
        if places[axis] not in numeric:
            raise InputError(
                f"column {places[axis] + 1}, taken for {axis}, does not hold plain numbers, "
                "without units or thousands separators"
            )
    fields = {role: numeric[i] for role, i in places.items() if i in numeric}
    given = check_columns(columns) if columns else []
    return TableFields(fields, table, header or (given if has_axes(given) else []))


def check_columns(columns: str) -> list[str]:
    """Splits a `--columns` value into plain names, or refuses it."""
    names = [
        plain(name)
        for name in re.split(r"[,;]" if re.search("[,;]", columns) else r"\s+", columns.strip())
    ]
    if all(name.isdecimal() for name in names) and any(int(name) == 0 for name in names):
        raise InputError(f"--columns counts from 1, so {columns!r} has no column 0")
    if not has_axes(names) and not len(names) == len(set(names)) == 3:
        raise InputError(
            "--columns takes three header names, three numbers counted from 1, or a name for each "
            f"column in turn, such as time,x,y,z; not {columns!r}"
        )
    return names


def _requested(columns: str, header: Sequence[str], width: int) -> dict[str, int] | None:
    """The places that `columns` asks for, or `None` if it does not apply to this table."""
    names, titles = check_columns(columns), [plain(name) for name in header]
    if all(name.isdecimal() for name in names):
        places = [int(name) - 1 for name in names]
    elif len(names) == 3 and set(names) <= set(titles):
        places = [titles.index(name) for name in names]
    else:
        fits = has_axes(names) and not has_axes(header) and len(names) <= width
        return roles(names) if fits else None
    return roles(header) | dict(zip(_AXES, places, strict=True)) if max(places) < width else None


def _usual_layout(
    numeric: Mapping[int, np.ndarray], header: Sequence[str], table: Sequence[np.ndarray | None]
) -> Fields:
    """Reads x, y, z and then any intensity, colour and normals, unless that looks wrong."""
    if len(numeric) < 3:
        raise InputError(f"needs three columns of numbers, for x, y and z, but has {len(numeric)}")
    if {"lat", "latitude"} & {plain(name) for name in header}:
        raise InputError("holds latitudes, whose unit is not the height's; project them first")
    values = list(numeric.values())
    if len(values) > MAX_COLUMNS or len(values) >= max(WIDE, len(values[0]) + 1):
        raise InputError(
            f"has {len(values[0]):,} rows of {len(values):,} numbers, like a raster or a "
            "transposed table; put a point on each row, or pick x, y and z with --columns"
        )
    extras, explained = _attributes(values[3:])
    if len(values) > 3:
        if header:
            doubt = "the header does not name x, y and z"
        elif list(numeric)[:3] != [0, 1, 2]:
            doubt = "the rows start with text, such as a time stamp"
        elif _is_id(values[0]) or (not explained and _is_counter(values[0], values[1:4])):
            doubt = "the first column looks like a time stamp or a point number"
        else:
            doubt = ""
        if doubt:
            raise InputError(
                f"cannot tell which of its {_describe(header, table)} are x, y and z: {doubt}. "
                "Give their names or their places, counted from 1, as --columns A,B,C"
            )
    return dict(zip(_AXES, values, strict=False)) | extras


def _attributes(rest: list[np.ndarray]) -> tuple[dict[str, np.ndarray], bool]:
    """Recognises the columns after x, y, z, and says whether they all came as clear triples."""
    found: dict[str, np.ndarray] = {}
    for name, matches in (("normals", _are_normals), ("colour", _are_colours)):
        for start in (len(rest) - 3, 0):
            if len(rest) >= 3 and matches(np.stack([c[:1000] for c in rest[start : start + 3]], 1)):
                found |= dict(zip(ATTRIBUTES[name], rest[start : start + 3], strict=True))
                rest = rest[:start] + rest[start + 3 :]
                break
    return found | ({"intensity": rest[0]} if len(rest) == 1 else {}), not rest


def _are_normals(values: np.ndarray) -> bool:
    lengths = np.linalg.norm(values, axis=1)
    lengths = lengths[lengths > 0]
    return len(lengths) > 0 and bool(np.median(np.abs(lengths - 1)) < 0.01)


def _are_colours(values: np.ndarray) -> bool:
    return _is_whole(values) and not ((values < 0) | (values > 65535)).any()


def _is_id(first: np.ndarray) -> bool:
    """Whether a column numbers the rows: without gaps in any order, or rising with gaps."""
    if len(first) < 4 or not (_is_whole(first[:1000]) and _is_whole(first)):
        return False
    if float(first.max()) - float(first.min()) == len(first) - 1:
        return len(np.unique(first)) == len(first)
    return len(first) >= 8 and bool((first[1:] > first[:-1]).all())


def _is_counter(first: np.ndarray, others: Sequence[np.ndarray]) -> bool:
    """Whether a column only rises, or holds whole numbers beside fractions."""
    if (first == first[0]).all():
        # One time stamp or scan number for all rows, unless the fourth column is no coordinate.
        return not _is_whole(others[-1])
    rises = len(first) >= 8 and bool((first[1:] >= first[:-1]).all())
    return rises or (_is_whole(first) and not any(_is_whole(other) for other in others))


def _is_whole(values: np.ndarray) -> bool:
    return not (np.abs(values - np.round(values)) > 0).any()


def _describe(header: Sequence[str], table: Sequence[np.ndarray | None]) -> str:
    cells = header or ["text" if c is None else f"{c[0]:.6g}" for c in table[:12]]
    return f"{len(table)} columns ({', '.join(cells[:12])}{', ...' * (len(table) > 12)})"
