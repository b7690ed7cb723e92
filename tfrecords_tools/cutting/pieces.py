"""Writes the rows of each object to a file of its own."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from tfrecords_tools.readers.scanners.las_file import LasFile
from tfrecords_tools.scene import Scene
from tfrecords_tools.writers.converted import scene_fields, write_ply
from tfrecords_tools.writers.labels import LABEL
from tfrecords_tools.writers.las import copc
from tfrecords_tools.writers.las.layout import FIRST_EXTENDED_FORMAT, WAVEFORMS, Layout
from tfrecords_tools.writers.las.points import point_bytes, write_points
from tfrecords_tools.writers.tables import stored

type Boxes = Iterator[tuple[int, np.ndarray, np.ndarray]]
"""Each object's number, and the lowest and highest corner of its box in the file's coordinates."""

_LAX = (b"LAStools", 30)
"""A spatial index, by row number."""

_INTERNAL_WAVEFORMS = 0b10
_RETURNS_BYTE = 14


def write_las_pieces(source: Path, objects: np.ndarray, targets: list[Path]) -> Boxes:
    """Copies each point whole, with the header's records. `objects` is -1 for a point of none."""
    with LasFile(source) as file:
        reader, whole = file.reader(), Layout.read(source)
        copc.remove_index(whole)
        whole.remove([_LAX, WAVEFORMS, *copc.STATISTICS])
        whole["global_encoding"] &= ~_INTERNAL_WAVEFORMS
        for number, points in _grouped(point_bytes(reader), objects):
            layout = dataclasses.replace(
                whole, header=whole.header.copy(), records=[*whole.records]
            )
            low, high = _describe(layout, points)
            with targets[number].open("wb") as out:
                write_points(out, layout, [points], compress=source.suffix.lower() == ".laz")
                layout.write_tail(out)
            yield number, low, high


def write_ply_pieces(
    scene: Scene, objects: np.ndarray, targets: list[Path], up: str, names: Mapping[int, str]
) -> Boxes:
    """Writes the points with their attributes and codes, rotated from `up` to Z up."""
    for number, rows in _grouped([np.arange(len(objects))], objects):
        piece = scene.take(rows)
        assert piece.codes is not None
        fields = scene_fields(piece.upright(up)) | {LABEL: stored(piece.codes, np.int32)}
        write_ply(targets[number], fields, names)
        yield number, piece.points.min(axis=0), piece.points.max(axis=0)


def _grouped(blocks: Iterable[np.ndarray], objects: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each object's rows, in the file's order. They are held only until its last one has come."""
    missing = np.bincount(objects[objects >= 0])
    held: dict[int, list[np.ndarray]] = defaultdict(list)
    start = 0
    for block in blocks:
        numbers = objects[start : (start := start + len(block))]
        rows = np.flatnonzero(numbers >= 0)
        rows = rows[np.argsort(numbers[rows], kind="stable")]
        ends = np.flatnonzero(np.diff(numbers[rows])) + 1
        for own in np.split(rows, ends) if len(rows) else ():
            number = int(numbers[own[0]])
            held[number].append(block[own])
            missing[number] -= len(own)
            if not missing[number]:
                yield number, np.concatenate(held.pop(number))


def _describe(layout: Layout, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sets the header's counts and bounds, and returns the corners of those."""
    is_extended = layout.point_format >= FIRST_EXTENDED_FORMAT
    returns = points[:, _RETURNS_BYTE] & (0x0F if is_extended else 0x07)
    counts = [len(points), *np.bincount(returns, minlength=16)[1:].tolist()]
    has_long_counts = layout["minor_version"] >= 4
    layout["legacy_counts"] = [0] * 6 if is_extended and has_long_counts else counts[:6]
    if has_long_counts:
        layout["counts"] = counts
    axes = points[:, :12].view("<i4").T
    ends = np.array([[axis.min() for axis in axes], [axis.max() for axis in axes]])
    low, high = np.sort(ends * layout["scales"] + layout["offsets"], axis=0)
    layout["bounds"] = np.column_stack([high, low]).ravel().tolist()
    return low, high
