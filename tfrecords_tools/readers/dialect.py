"""Works out how a text table is written: its separator, decimal mark, header and first row."""

import csv
import dataclasses
import re
from collections import Counter
from collections.abc import Sequence

from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.columns import UNITS, has_axes, roles

COMMENTS = ("#", "//", "%")
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING = frozenset(["", "na", "null", "none", *(e[1:].casefold() for e in _SPREADSHEET_ERRORS)])

_SEPARATORS = (";", "\t", "|", ",", None)
_NUMBER = re.compile(r"[-+−]?((\d+\.?\d*|\d*[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_WORD = re.compile(r'"[^"]*"(?!\S)|\S+')
_RASTER_KEY = re.compile(r"\s*(ncols|nrows|rows:|cols:)\s*\d+\s*|DSAA\s*", re.IGNORECASE)
_NUMBER_LIKE = re.compile(r"[-+(]?\d[\d.,'\s]*[-)]?")


@dataclasses.dataclass(frozen=True)
class Dialect:
    """How to parse a table.

    Attributes:
        separator: between cells; `None` for any run of blanks.
        decimal_comma: whether 1,5 means one and a half.
        start: how many lines come before the first row.
        numeric: for each column, whether it holds numbers.
        header: the columns' names, if they have any. Between blanks they may not fit the rows.
        count: the number of rows that a line above them announces, if one does.
    """

    separator: str | None
    decimal_comma: bool
    start: int
    numeric: Sequence[bool]
    header: Sequence[str] | None
    count: int | None


def split(line: str, separator: str | None) -> list[str]:
    """A line's cells, without a comment or empty cells at the end."""
    if (start := line.lstrip()).startswith(COMMENTS) and not start.startswith(_SPREADSHEET_ERRORS):
        return []
    if "#" in line or "//" in line:
        line = re.sub(r"\s(#\s|//).*", "", line)
    line = line.rstrip("\r\n\x1a")
    if separator is None:
        cells = [cell.strip('"') for cell in _WORD.findall(line)] if '"' in line else line.split()
    else:
        cells = [
            c.strip()
            for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def sniff(lines: Sequence[str]) -> Dialect:
    """Finds the dialect under which a file's first lines hold the most numbers."""
    if any(_RASTER_KEY.fullmatch(line) for line in lines[:8]):
        raise InputError("is a raster of heights, not a table of points; export it as XYZ")
    separator = _separator(lines)
    rows = [split(line, separator) for line in lines]
    patterns = Counter(p for p in map(_pattern, rows) if sum(p) >= 3)
    if not patterns:
        raise InputError(
            "has no rows of three numbers (x, y, z): it may be misnamed, or its numbers may have "
            "units or thousands separators"
        )
    numeric = patterns.most_common(1)[0][0]
    start = next(i for i, row in enumerate(rows) if _starts_data(row, numeric))
    body = [cell for row in rows[start + 1 :] for cell in row if is_number(cell)]
    points, commas = any("." in cell for cell in body), any("," in cell for cell in body)
    if (points or commas) and _is_numbering(rows[start]):
        start += 1
    above = [row for row in rows[:start] if row]
    announced = [row[0] for row in above[-2:] if len(row) == 1 and row[0].isdecimal()]
    return Dialect(
        separator=separator,
        decimal_comma=commas and not points,
        start=start,
        numeric=numeric,
        header=_header(lines[:start], lines[start], separator, len(numeric)),
        count=int(announced[-1]) if announced else None,
    )


def _separator(lines: Sequence[str]) -> str | None:
    """The one that the header uses; else the one that finds the most numbers, blanks last."""
    filled = [line for line in lines if line.strip() and not line.lstrip().startswith(COMMENTS)]
    probe = filled[-8:]
    rows = {
        separator: [split(line, separator) for line in probe]
        for separator in _SEPARATORS
        if separator is None or any(separator in line for line in probe)
    }
    marks = [separator for separator in rows if separator]
    for mark in marks:
        headers = (line for line in filled if not line[0].isdigit() and has_axes(split(line, mark)))
        if (header := next(headers, None)) and header.count(mark) == probe[-1].count(mark):
            return mark
    # Blanks also part the words of a cell, such as "Scan 1", and so can find more numbers.
    parting = [
        mark
        for mark in marks
        if _regular_numbers(rows[mark])
        and not any(_pattern(c.split()[:2]) == (True, True) for row in rows[mark] for c in row)
    ]
    return max(parting or rows, key=lambda separator: _regular_numbers(rows[separator]))


def _pattern(row: Sequence[str]) -> tuple[bool, ...]:
    return tuple(map(is_number, row))


def _regular_numbers(rows: Sequence[Sequence[str]]) -> int:
    """How many numbers stand in rows of one pattern."""
    counts = Counter(map(_pattern, rows))
    return max((sum(p) * n for p, n in counts.items() if sum(p) >= 3), default=0)


def _starts_data(row: Sequence[str], numeric: tuple[bool, ...]) -> bool:
    """A damaged first row counts as data, to be reported instead of passing for a title."""
    alike = sum(is_number(cell) or _NUMBER_LIKE.fullmatch(cell) is not None for cell in row)
    expected = sum(numeric) if len(row) == len(numeric) else len(row)
    return _pattern(row) == numeric or (len(row) >= 3 and 3 * alike >= 2 * expected)


def _is_numbering(row: Sequence[str]) -> bool:
    """pandas writes the header 0,1,2 above a bare array."""
    cells = [cell for cell in row if cell]
    return cells == [str(i) for i in range(len(cells))]


def _header(above: Sequence[str], row: str, separator: str | None, width: int) -> list[str] | None:
    """The line that names the coordinates, in a comment or not; else the last that fits."""
    fitting = None
    for line in (UNITS.sub("", line) for line in above):
        names = split(line, separator)
        if names and separator and line.count(separator) == row.count(separator):
            # Either may end in empty cells.
            names = (names + [""] * width)[:width]
        comment = line.lstrip("#/% ").rpartition(": ")[2]
        for candidate in (names, *(split(comment, s) for s in _SEPARATORS)):
            if has_axes(candidate) and len(candidate) == width:
                return candidate
        if has_axes(names) and separator is not None:
            raise InputError(f"its header has {len(names)} columns but its rows have {width}")
        if has_axes(names) and 2 * len(roles(names)) > len(names):
            # Columns without a name at the end do not move x, y and z.
            fitting = None if has_axes(names[:3]) and roles(names[:3])["x"] == 0 else names
        if len(names) == width and all(names[:2]) and not any(map(is_number, names)):
            fitting = names
    return fitting
