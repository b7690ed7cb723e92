"""What PLY and PCD share: a header of text, then typed rows as text or binary."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from tfrecords_tools.writers.labels import decode_names
from tfrecords_tools.writers.tables import Changes, stored

_BLANK = bytes(range(ord(" ") + 1))


def header_lines(header: bytes) -> tuple[list[bytes], bytes]:
    """The lines without their ends and without stored class names, and the line end."""
    end = re.search(rb"\r*\n|\r", header)
    return [line for line in header.splitlines() if not decode_names(line)], end[
        0
    ] if end else b"\n"


def typed(changes: Changes, types: Sequence[np.dtype], new_type: DTypeLike) -> Changes:
    """Gives the codes the type of the field that they replace, or else `new_type`."""
    replaced = {i: stored(values, types[i]) for i, values in changes.replaced.items()}
    added = {name: stored(values, new_type) for name, values in changes.added.items()}
    return Changes(replaced, changes.renamed, added)


def as_bytes(values: np.ndarray, byte_order: str = "<") -> np.ndarray:
    """`(n, size)` uint8."""
    ordered = np.ascontiguousarray(values, values.dtype.newbyteorder(byte_order))  # type: ignore[arg-type]
    return ordered.view(np.uint8).reshape(len(values), values.itemsize)


def changed_lines(
    body: bytes, first: int, changes: Changes, starts: Callable[[list[bytes]], Sequence[int]]
) -> Iterator[bytes]:
    """Changes the rows from number `first` on, and leaves the other lines as they are.

    `starts` takes a row's words, and gives the place of each field and then the end of the last.
    """
    rows, number = changes.cells(decimal_comma=b"," in body), 0
    for line in body.splitlines(keepends=True):
        content = line.rstrip(_BLANK)
        number += bool(content)
        if content and number > first and (cells := next(rows, None)):
            words = content.split()
            places = starts(words)
            new: Iterable[bytes] = map(str.encode, cells)
            for field, cell in zip(changes.replaced, new, strict=False):
                words[places[field]] = cell
            words[places[-1] : places[-1]] = new
            line = b" ".join(words) + line[len(content) :]
        yield line
