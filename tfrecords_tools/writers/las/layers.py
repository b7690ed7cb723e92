"""Relabels LAZ of point formats 6 to 10 without compressing its other fields again.

Each chunk of such a file has a first point, a count, the sizes of its layers, and the layers: one
for each field and each extra byte. The layers of the class and of an extra byte depend on nothing
but the return numbers and the scanner channel. So they are made from points that hold only those,
and take the place of the old ones. That is a third of the work of writing all fields.
"""

import io
import itertools
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, Self

import lazrs
import numpy as np

from tfrecords_tools.writers.labels import Labels
from tfrecords_tools.writers.las.extra_bytes import Field
from tfrecords_tools.writers.las.layout import FIRST_EXTENDED_FORMAT, LASZIP, Layout

_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}
"""How many layers each point format has, before those of the extra bytes."""

_CLASS_LAYER = 2
_RETURNS, _FLAGS, _CLASS, _PLAIN_SIZE = 14, 15, 16, 30
"""Places among the bytes of a point of format 6, and its size."""

_CHANNEL_BITS = 0x30
_ITEMS = 32
"""Where the LASzip record starts to list the parts of a point."""

_BATCH_BYTES = 2**26


class Chunk(NamedTuple):
    """A chunk's number of points, and its place in the file."""

    points: int
    start: int
    size: int


class _Parts(NamedTuple):
    first: bytearray
    points: bytes
    layers: list[bytes]

    @classmethod
    def split(cls, chunk: bytes, point_size: int, layers: int) -> Self:
        sizes = struct.unpack_from(f"<{layers}I", chunk, point_size + 4)
        places = itertools.accumulate(sizes, initial=point_size + 4 + 4 * layers)
        contents = [chunk[start:stop] for start, stop in itertools.pairwise(places)]
        return cls(bytearray(chunk[:point_size]), chunk[point_size : point_size + 4], contents)

    def joined(self) -> bytes:
        sizes = struct.pack(f"<{len(self.layers)}I", *map(len, self.layers))
        return b"".join([self.first, self.points, sizes, *self.layers])


def layered_chunks(file: BinaryIO, layout: Layout, count: int) -> list[Chunk] | None:
    """The chunks of a file of `count` points, if `relabel_layers` can take them."""
    if not layout.is_compressed or layout.point_format < FIRST_EXTENDED_FORMAT:
        return None
    laszip = next(layout.contents(LASZIP))
    if laszip[_ITEMS:] != _items(layout):  # another version of the compression
        return None
    file.seek(layout["points_start"])
    chunks, start = [], layout["points_start"] + 8
    for points, size in lazrs.read_chunk_table(file, lazrs.LazVlr(laszip)):
        if points := min(points, count):
            chunks.append(Chunk(points, start, size))
        start, count = start + size, count - points
    fit = all(chunk.points * layout["point_size"] <= _BATCH_BYTES for chunk in chunks)
    return chunks if fit else None


def relabel_layers(
    file: BinaryIO,
    out: BinaryIO,
    layout: Layout,
    chunks: list[Chunk],
    labels: Labels,
    confidence: Field | None,
) -> list[Chunk]:
    """Writes the head and the points, and returns the new places of the `chunks`."""
    old = next(layout.contents(LASZIP))
    # Bytes 16 to 32 may point to an index after the points, which is not copied.
    new = old[:16] + struct.pack("<2q", -1, -1) + _items(layout)
    layout.set_compression(new)
    layout.write_head(out)
    out.write(bytes(8))

    size = lazrs.LazVlr(old).item_size()
    standard_size = layout["point_size"] - layout.extra_bytes
    # Byte i of a point, if it is an extra byte, has the layer i + shift.
    shift = _LAYERS[layout.point_format] - standard_size
    written: list[Chunk] = []
    for batch, rows in _batches(chunks, size):
        contents = [_read(file, chunk) for chunk in batch]
        points = _plain_points(contents, batch, old, confidence.type.itemsize if confidence else 0)
        points[:, _CLASS] = labels.merged(points[:, _CLASS], rows)
        if confidence:
            points[:, _PLAIN_SIZE:] = confidence.encode(labels.confidences(rows))
        for chunk, content, plain in zip(batch, contents, _compress(points, batch), strict=True):
            parts = _Parts.split(content, size, size + shift)
            parts.first[_CLASS] = plain.first[_CLASS]
            parts.layers[_CLASS_LAYER] = plain.layers[_CLASS_LAYER]
            if confidence:
                place = confidence.place
                parts.first[place] = plain.first[_PLAIN_SIZE:]
                parts.layers[place.start + shift : place.stop + shift] = plain.layers[_LAYERS[6] :]
            written.append(Chunk(chunk.points, out.tell(), out.write(parts.joined())))

    table = out.tell()
    lazrs.write_chunk_table(out, [(c.points, c.size) for c in written], lazrs.LazVlr(new))
    out.seek(layout["points_start"])
    out.write(struct.pack("<q", table))
    return written


def _items(layout: Layout) -> bytes:
    laszip = lazrs.LazVlr.new_for_compression(layout.point_format, layout.extra_bytes)
    return bytes(laszip.record_data())[_ITEMS:]


def _batches(chunks: list[Chunk], point_size: int) -> Iterator[tuple[list[Chunk], slice]]:
    """Enough chunks at a time to keep all cores busy, and their rows."""
    batch, start, stop = [], 0, 0
    for chunk in chunks:
        batch.append(chunk)
        stop += chunk.points
        if (stop - start) * point_size >= _BATCH_BYTES or chunk is chunks[-1]:
            yield batch, slice(start, stop)
            batch, start = [], stop


def _read(file: BinaryIO, chunk: Chunk) -> bytes:
    file.seek(chunk.start)
    return file.read(chunk.size)


def _plain_points(
    contents: list[bytes], batch: list[Chunk], laszip: bytes, extra_bytes: int
) -> np.ndarray:
    """Points of format 6 with the returns, the channel and the class, and otherwise zeros."""
    count = sum(chunk.points for chunk in batch)
    stored = np.empty((count, lazrs.LazVlr(laszip).item_size()), np.uint8)
    lazrs.decompress_points_with_chunk_table(
        b"".join(contents),
        laszip,
        stored.ravel(),
        [(chunk.points, chunk.size) for chunk in batch],
        lazrs.DecompressionSelection(lazrs.SELECTIVE_DECOMPRESS_CLASSIFICATION),
    )
    points = np.zeros((count, _PLAIN_SIZE + extra_bytes), np.uint8)
    points[:, _RETURNS], points[:, _CLASS] = stored[:, _RETURNS], stored[:, _CLASS]
    points[:, _FLAGS] = stored[:, _FLAGS] & _CHANNEL_BITS
    return points


def _compress(points: np.ndarray, batch: list[Chunk]) -> Iterator[_Parts]:
    size, buffer = points.shape[1], io.BytesIO()
    laszip = lazrs.LazVlr.new_for_compression(6, size - _PLAIN_SIZE, True)
    compressor = lazrs.ParLasZipCompressor(buffer, laszip)
    ends = np.cumsum([chunk.points for chunk in batch])
    compressor.compress_chunks([part.ravel() for part in np.split(points, ends[:-1])])
    compressor.done()
    buffer.seek(0)
    table = lazrs.read_chunk_table(buffer, laszip)
    buffer.seek(8)
    for _, length in table[: len(batch)]:
        yield _Parts.split(buffer.read(length), size, _LAYERS[6] + size - _PLAIN_SIZE)
