"""Leica's PTX: one or more scans as text, each with the matrix that registers it."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import ATTRIBUTES, check_count, check_whole
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import open_text
from tfrecords_tools.readers.dialect import COMMENTS, is_number
from tfrecords_tools.readers.scanners.scans import joined, placed, with_gaps

_Line = tuple[int, str]
"""A line's number and its text."""

_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]
"""Columns; rows; the scanner's position and its three axes; the 4 x 4 matrix."""

_BLOCK_LINES = 2**16


def read(path: Path, columns: str | None) -> Fields:
    """Reads all scans as one cloud, without their missing returns."""
    return joined(block for block, _ in _read_blocks(path))


def read_rows(path: Path, columns: str | None) -> Fields:
    """Reads all scans, with NaN for each missing return."""
    return with_gaps(_read_blocks(path))


def _read_blocks(path: Path) -> Iterator[tuple[Fields, np.ndarray]]:
    with open_text(path) as file:
        lines = (
            (number, text.replace(",", "."))
            for number, line in enumerate(file, 1)
            if (text := line.strip(" \t\n\x1a")) and not text.startswith(COMMENTS)
        )
        yield from _blocks(lines)


def _blocks(lines: Iterator[_Line]) -> Iterator[tuple[Fields, np.ndarray]]:
    total = 0
    while header := list(itertools.islice(lines, len(_HEADER_WIDTHS))):
        count, matrix = _header(header)
        total += count
        check_count(total)
        held, scan = 0, itertools.islice(lines, count)
        while block := list(itertools.islice(scan, _BLOCK_LINES)):
            held += len(block)
            if len(block) < _BLOCK_LINES:
                check_whole(count, held)
            rows, present = _rows(block)
            yield _fields(rows, matrix), present
        check_whole(count, held)


def _header(lines: Sequence[_Line]) -> tuple[int, np.ndarray]:
    """The number of points in a scan, and the matrix that they are multiplied by, as rows."""
    rows = [text.split() for _, text in lines]
    if list(map(len, rows)) != _HEADER_WIDTHS or not (rows[0][0] + rows[1][0]).isdecimal():
        raise InputError(
            f"line {lines[0][0]} does not start a PTX header: two counts, four lines of three "
            "numbers and four lines of four"
        )
    matrix = np.array([_numbers(line) for line in lines[-4:]])
    if not np.allclose(matrix[:, 3], [0, 0, 0, 1], atol=1e-4):
        raise InputError(f"line {lines[-4][0]}: the matrix's last column is not 0, 0, 0, 1")
    return int(rows[0][0]) * int(rows[1][0]), matrix


def _rows(lines: Sequence[_Line]) -> tuple[np.ndarray, np.ndarray]:
    """The valid returns, and which lines hold them.

    A missing one is 0, 0, 0, and its line may be shorter than the others.
    """
    try:
        rows = np.loadtxt([text for _, text in lines], ndmin=2, comments=None)
        if rows.shape[1] >= 3:
            present = np.asarray(rows[:, :3].any(axis=1))
            return rows[present], present
    except ValueError:
        pass
    kept = [(line[0], row) for line in lines if (row := _numbers(line))[:3] != [0, 0, 0]]
    width = max(3, len(kept[0][1]) if kept else 0)
    for number, row in kept:
        if len(row) != width:
            raise InputError(f"line {number} has {len(row)} values where a point has {width}")
    present = np.isin([number for number, _ in lines], [number for number, _ in kept])
    return np.reshape([row for _, row in kept], (-1, width)), present


def _numbers(line: _Line) -> list[float]:
    cells = line[1].replace("\N{MINUS SIGN}", "-").split()
    for cell in itertools.filterfalse(is_number, cells):
        raise InputError(f"line {line[0]}: {cell[:40]!r} is not a plain number")
    return list(map(float, cells))


def _fields(rows: np.ndarray, matrix: np.ndarray) -> Fields:
    """A row is x, y, z, then any intensity, then any colour from 0 to 255."""
    fields = dict(placed(rows[:, :3], matrix[:3, :3], matrix[3, :3]))
    if rows.shape[1] > 3 and rows.shape[1] != 6:
        fields["intensity"] = rows[:, 3].astype(np.float32)
    if rows.shape[1] >= 6:
        colours = rows[:, 3:] if rows.shape[1] == 6 else rows[:, 4:7]
        depth = np.uint8 if (colours == colours.clip(0, 255).round()).all() else np.float32
        fields |= dict(zip(ATTRIBUTES["colour"], colours.astype(depth).T, strict=True))
    return fields
