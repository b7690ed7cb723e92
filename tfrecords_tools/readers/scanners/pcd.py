"""The Point Cloud Library's PCD, in all three encodings."""

import re
import struct
from pathlib import Path
from typing import NamedTuple

import lzf
import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import MAX_FILE_BYTES, check_count, check_whole
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.columns import has_axes, named_fields
from tfrecords_tools.readers.number_lines import HEAD_BYTES, as_declared, parse_rows, read_content

DATA = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[^\r\n]*(\r*\n|\r|\Z)", re.IGNORECASE)
_TYPES = {"f4", "f8", *(kind + size for kind in "iu" for size in "1248")}
_PADDING = "_"
_LZF_RATIO = 88
"""LZF's best case: 3 bytes that stand for 264."""


class Field(NamedTuple):
    name: str
    type: np.dtype
    length: int


def read(path: Path, columns: str | None) -> Fields:
    """Reads a cloud. An organised one comes with its rows of NaN."""
    head = read_content(path, HEAD_BYTES)
    if (data := DATA.search(head)) is None:
        raise InputError("has no PCD header that ends with a DATA line: it may be misnamed")
    count, fields = parse_header(head[: data.start()])
    readers = {b"ascii": _read_text, b"binary": _read_rows, b"binary_compressed": _read_compressed}
    if data[1].lower() not in readers:
        raise InputError("its DATA line names none of ascii, binary and binary_compressed")
    body = memoryview(read_content(path))[data.end() :]
    table = readers[data[1].lower()](body, count, fields)
    for field in fields:
        if field.name in ("rgb", "rgba") and field.name in table and field.type.itemsize == 4:
            packed = table.pop(field.name).astype(field.type).view(np.uint8).reshape(count, 4)
            table |= dict(zip(("blue", "green", "red"), packed.T, strict=False))
    return named_fields(table)


def parse_header(header: bytes) -> tuple[int, list[Field]]:
    lines = [line.partition(b"#")[0].lower().split() for line in header.splitlines()]
    entries = {words[0]: words[1:] for words in lines if len(words) > 1}

    def numbers(key: bytes, default: list[int]) -> list[int]:
        if not all(word.isdigit() and len(word) < 30 for word in entries.get(key, [])):
            raise InputError(f"its {key.upper().decode()} line does not hold whole numbers")
        return [int(word) for word in entries[key]] if key in entries else default

    count = numbers(b"points", [numbers(b"width", [0])[0] * numbers(b"height", [1])[0]])[0]
    check_count(count)
    if not count:
        raise InputError("has no points")
    names = [
        n.decode(errors="replace") for n in entries.get(b"fields", entries.get(b"columns", []))
    ]
    kinds = entries.get(b"type", [b"f"] * len(names))
    sizes, lengths = numbers(b"size", [4] * len(names)), numbers(b"count", [1] * len(names))
    if not len(names) == len(kinds) == len(sizes) == len(lengths):
        raise InputError("its FIELDS, SIZE, TYPE and COUNT lines differ in length")
    types = [f"{kind.decode('latin-1')}{size}" for kind, size in zip(kinds, sizes, strict=True)]
    if not set(types) <= _TYPES:
        raise InputError("its SIZE and TYPE lines name a type that PCD does not have")
    fields = list(map(Field, names, [np.dtype(f"<{kind}") for kind in types], lengths))
    if not has_axes([field.name for field in fields if field.length == 1]):
        raise InputError("its FIELDS line lacks one of x, y and z")
    if count * _row_bytes(fields) > MAX_FILE_BYTES:
        raise InputError(f"claims more than the limit of {MAX_FILE_BYTES // 2**30} GiB")
    return count, fields


def _read_text(body: memoryview, count: int, fields: list[Field]) -> dict[str, np.ndarray]:
    rows = parse_rows(bytes(body))
    check_whole(count, len(rows))
    if rows.sizes[0] < sum(field.length for field in fields):
        fields = _without_padding(fields)
    places = np.cumsum([0] + [field.length for field in fields])
    if (wrong := np.flatnonzero(rows.sizes != places[-1])).size:
        row = wrong[0]
        if row == count - 1 and rows.sizes[row] < places[-1]:
            raise InputError("is cut off in its last row")
        raise InputError(f"row {row + 1:,} has {rows.sizes[row]} values, not {places[-1]:,}")
    values = rows.matrix()
    table = {f.name: values[:, i] for f, i in zip(fields, places, strict=False) if f.length == 1}
    return as_declared(table, {field.name: field.type for field in fields})


def _read_rows(body: memoryview, count: int, fields: list[Field]) -> dict[str, np.ndarray]:
    stride = _row_bytes(fields)
    check_whole(count, min(count, len(body) // stride))
    return {
        field.name: np.ndarray(count, field.type, body, offset, (stride,))
        for field, offset in _scalars(fields)
    }


def _read_compressed(body: memoryview, count: int, fields: list[Field]) -> dict[str, np.ndarray]:
    """The values are stored one field after the other, and packed with LZF."""
    packed, size = struct.unpack("<II", bytes(body[:8]).ljust(8, b"\0"))
    check_whole(8 + packed, min(8 + packed, len(body)), "bytes")
    if size != count * _row_bytes(fields):
        fields = _without_padding(fields)
    if size != count * _row_bytes(fields) or size > _LZF_RATIO * packed:
        raise InputError(f"has a wrong header: its data cannot hold {count:,} points")
    try:
        content = lzf.decompress(bytes(body[8 : 8 + packed]), size)
    except ValueError:
        content = None
    if content is None or len(content) != size:
        raise InputError("its compressed data is damaged")
    return {
        field.name: np.frombuffer(content, field.type, count, count * offset)
        for field, offset in _scalars(fields)
    }


def _scalars(fields: list[Field]) -> list[tuple[Field, int]]:
    """The fields of one value each, and the bytes of a row that come before them."""
    offsets = np.cumsum([0] + [field.type.itemsize * field.length for field in fields]).tolist()
    return [pair for pair in zip(fields, offsets, strict=False) if pair[0].length == 1]


def _row_bytes(fields: list[Field]) -> int:
    return sum(field.type.itemsize * field.length for field in fields)


def _without_padding(fields: list[Field]) -> list[Field]:
    """Text and compressed data may leave out the padding that the header lists."""
    return [field for field in fields if field.name != _PADDING]
