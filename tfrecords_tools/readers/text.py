"""XYZ, TXT, CSV and PTS: a row of text for each point."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import MAX_POINTS, check_count
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.columns import select
from tfrecords_tools.readers.decoding import open_text
from tfrecords_tools.readers.dialect import MISSING, Dialect, is_number, sniff, split

_MAX_PREAMBLE_LINES = 1000
_SAMPLE_ROWS = 16


def read(path: Path, columns: str | None) -> Fields:
    """Reads a table of any usual dialect."""
    with open_text(path) as file:
        head = _head(file)
        dialect = sniff(head)
        check_count(dialect.count or 0)
        dtype = [(str(i), "f8" if numeric else "U1") for i, numeric in enumerate(dialect.numeric)]
        parse: Callable[..., np.ndarray] = functools.partial(
            np.loadtxt, dtype=dtype, ndmin=1, comments=None
        )

        def body() -> Iterator[str]:
            file.seek(0)
            return itertools.islice(file, dialect.start, dialect.start + MAX_POINTS + 1)

        announced = [] if dialect.count is None else [dialect.count]
        try:
            lines = (x.replace(",", ".") for x in body()) if dialect.decimal_comma else body()
            rows = parse(lines, delimiter=dialect.separator)
        except ValueError:
            # Row by row is several times slower, but mends what it can and names a bad line.
            rows = parse(_tidy(body(), dialect, announced))
        if next(file, None) is not None or len(rows) > MAX_POINTS:
            raise InputError(f"has more lines than the limit of {MAX_POINTS:,} points")
    if announced and sum(announced) != len(rows):
        raise InputError(f"announces {sum(announced):,} points but holds {len(rows):,}")
    table = [rows[str(i)] if numeric else None for i, numeric in enumerate(dialect.numeric)]
    return select(table, dialect.header, columns)


def _head(file: Iterable[str]) -> list[str]:
    """The lines above the table, and enough of its rows to judge it by."""
    lines, rows = [], 0
    for line in itertools.islice(file, _MAX_PREAMBLE_LINES):
        lines.append(line[: 2**12])
        rows += line.lstrip(' \t"+-.,;')[:1].isdigit()
        if rows == _SAMPLE_ROWS:
            break
    return lines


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
            raise InputError(
                f"line {number} has {len(cells)} values where the others have {width}: "
                f"{line.strip()[:60]!r}; the file may be cut off"
            )
        yield " ".join(
            _number(cell, dialect, number) if numeric else "-"
            for cell, numeric in zip(cells, dialect.numeric, strict=True)
        )


def _number(cell: str, dialect: Dialect, line: int) -> str:
    if cell.casefold().lstrip("#") in MISSING:
        return "nan"
    if not is_number(cell):
        raise InputError(f"line {line}: {cell[:40]!r} is not a plain number")
    if "," in cell and not dialect.decimal_comma:
        raise InputError(f"line {line}: the comma in {cell!r} may mark decimals or thousands")
    return cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
