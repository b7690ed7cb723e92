"""LAS and LAZ: the same file, byte for byte, but for the class and the confidence."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.scanners.las_file import LasFile
from tfrecords_tools.writers.labels import Labels, decode_names, encode_names
from tfrecords_tools.writers.las import copc
from tfrecords_tools.writers.las.extra_bytes import Field, add_confidence
from tfrecords_tools.writers.las.layers import layered_chunks, relabel_layers
from tfrecords_tools.writers.las.layout import FIRST_EXTENDED_FORMAT, Layout
from tfrecords_tools.writers.las.points import point_bytes, write_points

_CLASS_NAMES = (b"pc-lnl", 1)
"""Our own record, since the standard's lookup holds only 15 ASCII characters of a name."""


def write(source: Path, target: Path, labels: Labels, columns: str | None) -> None:
    """Streams the points. The suffix of `target` says whether they are compressed."""
    with LasFile(source) as file, target.open("wb") as out:
        file.reader()  # checks the sizes that lazrs trusts
        layout = Layout.read(source)
        labels.check_count(file.point_count)
        compress = target.suffix.lower() == ".laz"
        chunks = layered_chunks(file, layout, file.point_count) if compress else None
        keeps_index = chunks and copc.is_copc(layout) and target.name.lower().endswith(copc.SUFFIX)
        if not keeps_index:
            copc.remove_index(layout)
        layout.remove([_CLASS_NAMES, *copc.STATISTICS])
        if labels.class_names:
            layout.put(_CLASS_NAMES, b"\n".join(encode_names(labels.class_names)), b"Class names")
        confidence = None if labels.confidence is None else add_confidence(layout)

        if chunks:
            written = relabel_layers(file, out, layout, chunks, labels, confidence)
            if keeps_index:
                copc.move_index(layout, chunks, written, out.seek(0, 2))
        else:
            blocks = _relabelled(point_bytes(file.reader()), layout, labels, confidence)
            write_points(out, layout, blocks, compress)
        layout.write_tail(out)


def check_range(source: Path, lowest: int, highest: int) -> None:
    """Refuses codes that the file's point format cannot hold."""
    layout = _checked_layout(source)
    _, limit = _class_bits(layout)
    if lowest < 0 or highest > limit:
        code = lowest if lowest < 0 else highest
        raise InputError(
            f"its point format {layout.point_format} holds classes from 0 to {limit}, not {code}; "
            + ("convert it to LAS 1.4 with point format 6, or " if 0 <= code <= 255 else "")
            + "give that class another first code in the classes.toml of the training data"
        )


def class_names(source: Path) -> dict[int, str]:
    """The names that `write` stored."""
    return decode_names(next(_checked_layout(source).contents(_CLASS_NAMES), b""))


def _checked_layout(source: Path) -> Layout:
    with LasFile(source):
        return Layout.read(source)


def _class_bits(layout: Layout) -> tuple[int, int]:
    """The byte of a point that holds its class, and which bits. The others are flags."""
    return (15, 0x1F) if layout.point_format < FIRST_EXTENDED_FORMAT else (16, 0xFF)


def _relabelled(
    blocks: Iterable[np.ndarray], layout: Layout, labels: Labels, confidence: Field | None
) -> Iterator[np.ndarray]:
    (place, bits), start = _class_bits(layout), 0
    for points in blocks:
        rows = slice(start, start := start + len(points))
        old = points[:, place] & bits
        points[:, place] ^= old ^ labels.merged(old, rows).astype(np.uint8)
        if confidence:
            points = np.pad(points, [(0, 0), (0, layout["point_size"] - points.shape[1])])
            points[:, confidence.place] = confidence.encode(labels.confidences(rows))
        yield points
