"""The index of a COPC file, which holds the place of each chunk."""

import dataclasses
import struct
from collections.abc import Sequence

import numpy as np

from tfrecords_tools.errors import InputError
from tfrecords_tools.writers.las.layers import Chunk
from tfrecords_tools.writers.las.layout import Layout

INFO, HIERARCHY = (b"copc", 1), (b"copc", 1000)

STATISTICS = [(b"copc", 10000), (b"rock_robotic", 10001)]
"""Optional records with the range and the mean of each field, which new classes make wrong."""

SUFFIX = ".copc.laz"
"""QGIS opens a file with such a name only if it has the index."""

_DAMAGED = "has a damaged COPC index; rename it to end in .laz, without .copc"
_ROOT_PAGE = 40
_ENTRY = np.dtype([("key", "<i4", 4), ("start", "<u8"), ("size", "<i4"), ("points", "<i4")])
"""An octree's node, with a chunk or, if `points` is -1, another page of entries."""


def is_copc(layout: Layout) -> bool:
    """Whether a file has both parts of the index, each in its place."""
    has_info = [record.key for record in layout.records[:1]] == [INFO]
    return has_info and any(record.key == HIERARCHY for record in layout.extended)


def remove_index(layout: Layout) -> None:
    """Leaves a plain LAZ file."""
    layout.remove([r.key for r in layout.records + layout.extended if r.key[0] == INFO[0]])


def move_index(layout: Layout, old: Sequence[Chunk], new: Sequence[Chunk], end: int) -> None:
    """Points the index to the `new` chunks, and to its own place after the `end` of the points."""
    pages = {
        record.content: place
        for record, place in layout.extended_places(end)
        if record.key == HIERARCHY and isinstance(record.content, range)
    }
    chunks = {before.start: after for before, after in zip(old, new, strict=True)}

    def page_start(start: int) -> int:
        for before, place in pages.items():
            if start in before:
                return start - before.start + place
        raise InputError(_DAMAGED)

    # Some writers put all pages into one record, and others each into its own.
    numbers = [i for i, record in enumerate(layout.extended) if record.key == HIERARCHY]
    for i, content in zip(numbers, list(layout.contents(HIERARCHY)), strict=True):
        entries = np.frombuffer(content, _ENTRY).copy()
        for entry in entries:
            start = int(entry["start"])
            if entry["points"] < 0:
                entry["start"] = page_start(start)
            elif entry["points"] > 0:
                if start not in chunks:
                    raise InputError(_DAMAGED)
                entry["start"], entry["size"] = chunks[start].start, chunks[start].size
        layout.extended[i] = dataclasses.replace(layout.extended[i], content=entries.tobytes())
    info = bytearray(next(layout.contents(INFO)))
    (root,) = struct.unpack_from("<Q", info, _ROOT_PAGE)
    struct.pack_into("<Q", info, _ROOT_PAGE, page_start(root))
    layout.put(INFO, bytes(info))
