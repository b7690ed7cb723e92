"""XYZ, TXT, CSV and PTS: a row of text for each point."""

import functools
import itertools
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import MAX_POINTS, check_count, check_whole
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import open_text
from tfrecords_tools.readers.columns import WIDE, has_axes, select
from tfrecords_tools.readers.dialect import MISSING, Dialect, is_number, sniff, split
from tfrecords_tools.readers.number_lines import check_occurrences
from tfrecords_tools.readers.thousands import check_thousands

_MAX_PREAMBLE_LINES = 1000
_SAMPLE_ROWS = 16


def read(path: Path, columns: str | None) -> Fields:
    """Reads a table of any usual dialect."""
    check_occurrences(path, b"\n", "lines")
    with open_text(path) as file:
        head = read_head(file)
        dialect = sniff(head)
        check_count(dialect.count or 0)
        if transposed := _transposed(file, head, dialect):
            return select(*transposed, columns)
        rows = _rows(file, dialect)
        table = [rows[str(i)] if numeric else None for i, numeric in enumerate(dialect.numeric)]
        header = dialect.header
        if header and len(header) != len(table):
            if not columns:
                raise InputError(
                    f"its header has {len(header)} columns but its rows have {len(table)}; give "
                    "the places of x, y and z, counted from 1, as --columns A,B,C"
                )
            header = None
        fields = select(table, header, columns)
        axes = {
            i: fields[a] for a in "xyz" for i, column in enumerate(table) if column is fields[a]
        }
        check_thousands(lambda: _body(file, dialect), dialect, axes)
    return fields


def read_head(file: Iterable[str]) -> list[str]:
    """The lines above the table, and enough of its rows to judge it by."""
    lines, rows = [], 0
    for line in itertools.islice(file, _MAX_PREAMBLE_LINES):
        lines.append(line[: 2**12])
        rows += line.lstrip(' \t"+-.,;')[:1].isdigit()
        if rows == _SAMPLE_ROWS:
            break
    return lines


def _body(file: TextIO, dialect: Dialect) -> Iterator[str]:
    file.seek(0)
    return itertools.islice(file, dialect.start, dialect.start + MAX_POINTS + 1)


def _transposed(
    file: TextIO, head: Sequence[str], dialect: Dialect
) -> tuple[list[np.ndarray], list[str] | None] | None:
    """The columns and names of a table with a long row for each: three, or any with names."""
    if len(dialect.numeric) < WIDE or has_axes(dialect.header or []):
        return None
    starts = [row[0] for line in head[dialect.start :] if (row := split(line, dialect.separator))]
    is_named = has_axes(starts) and len(starts) < WIDE
    if not is_named and (len(starts) != 3 or not all(dialect.numeric[1:-1])):
        return None
    table = [
        np.array([_number(cell, dialect, number) for cell in cells[is_named:]], np.float64)
        for number, line in enumerate(_body(file, dialect), dialect.start + 1)
        if (cells := split(line, dialect.separator))
    ]
    if len(set(map(len, table))) > 1:
        raise InputError("has a long row for each coordinate, but these rows differ in length")
    return table, starts if is_named else None


def _rows(file: TextIO, dialect: Dialect) -> np.ndarray:
    """A structured array, with each column under its place."""
    dtype = [(str(i), "f8" if numeric else "U1") for i, numeric in enumerate(dialect.numeric)]
    parse: Callable[..., np.ndarray] = functools.partial(
        np.loadtxt, dtype=dtype, ndmin=1, comments=None
    )
    announced = [] if dialect.count is None else [dialect.count]
    try:
        lines = _body(file, dialect)
        if dialect.decimal_comma:
            lines = (line.replace(",", ".") for line in lines)
        rows = parse(lines, delimiter=dialect.separator)
    except ValueError:
        # Row by row is several times slower, but mends what it can and names a bad line.
        rows = parse(_tidy(_body(file, dialect), dialect, announced))
    if next(file, None) is not None or len(rows) > MAX_POINTS:
        raise InputError(f"has more lines than the limit of {MAX_POINTS:,} points")
    if announced:
        check_whole(sum(announced), len(rows))
    return rows


def _tidy(lines: Iterable[str], dialect: Dialect, announced: list[int]) -> Iterator[str]:
    """Rewrites rows as plain numbers. Adds a PTS file's later counts to `announced`."""
    width = len(dialect.numeric)
    for number, line in enumerate(lines, dialect.start + 1):
        cells = split(line, dialect.separator)
        if not cells:
            continue
        if announced and len(cells) == 1 and cells[0].isdecimal():
            announced.append(int(cells[0]))
            continue
        if dialect.separator and line.count(dialect.separator) >= width - 1:
            cells += [""] * (width - len(cells))
        if len(cells) != width:
            cause = "is cut off: " if len(cells) < width and not line.endswith("\n") else ""
            raise InputError(
                f"{cause}line {number} has {len(cells)} values where the others have {width}: "
                f"{line.strip()[:60]!r}"
            )
        yield " ".join(
            _number(cell, dialect, number) if numeric else "-"
            for cell, numeric in zip(cells, dialect.numeric, strict=True)
        )


def _number(cell: str, dialect: Dialect, line: int) -> str:
    cell = unicodedata.normalize("NFKC", cell)  # East Asian keyboards type wide digits.
    if cell.casefold().lstrip("#") in MISSING:
        return "nan"
    if not is_number(cell):
        raise InputError(f"line {line}: {cell[:40]!r} is not a plain number")
    if "," in cell and not dialect.decimal_comma:
        raise InputError(f"line {line}: the comma in {cell!r} may mark decimals or thousands")
    return cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
