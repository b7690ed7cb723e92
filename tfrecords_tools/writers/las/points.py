"""LAS points as rows of bytes."""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from tfrecords_tools.writers.las.layout import Layout

_CHUNK_BYTES = 2**25

_WAVE_PACKET_ITEMS = struct.pack("<3H", 9, 29, 2), struct.pack("<3H", 9, 29, 1)
"""lazrs calls its compression of waveform packets version 2. LASzip knows it only as version 1."""


def point_bytes(reader: laspy.LasReader) -> Iterator[np.ndarray]:
    """Yields `(n, point size)` uint8 arrays."""
    size = reader.header.point_format.size
    for points in reader.chunk_iterator(_CHUNK_BYTES // size):
        yield points.array.view(np.uint8).reshape(-1, size)


def write_points(
    out: BinaryIO, layout: Layout, blocks: Iterable[np.ndarray], compress: bool
) -> None:
    """Writes the head, and the points of each block."""
    laszip = lazrs.LazVlr.new_for_compression(layout.point_format, layout.extra_bytes)
    record = bytes(laszip.record_data())
    if layout.point_format in (4, 5):
        record = record.replace(*_WAVE_PACKET_ITEMS)
    layout.set_compression(record if compress else None)
    layout.write_head(out)
    if not compress:
        out.writelines(block.data for block in blocks)
        return
    compressor = lazrs.ParLasZipCompressor(out, laszip)
    for block in blocks:
        compressor.compress_many(block.ravel())
    compressor.done()
