"""LAS and LAZ."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

import laspy
import numpy as np

from tfrecords_tools.cloud import ConvertedFields, Fields
from tfrecords_tools.conventions import SCENE_ATTRIBUTES, check_count
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.labels import as_codes, label_places
from tfrecords_tools.readers.scanners.crs import Units, to_metres, units_of
from tfrecords_tools.readers.scanners.las_file import LasFile
from tfrecords_tools.readers.scanners.scans import joined
from tfrecords_tools.scene import Scene

_CHUNK_BYTES = 2**24
"""Whole records are several times the size of what is kept of them."""

_SCENE_CHUNK_POINTS, _SCENE_CHUNK_BYTES = 1_000_000, 2**27
"""A multiple of LAZ's usual 50,000 points, which are decoded in parallel."""

_NOISE_CLASSES = (7, 18)


def read(path: Path, columns: str | None) -> Fields:
    """Reads the valid returns in metres, with intensity and any colour."""
    with LasFile(path) as file:
        check_count(file.point_count)
        if file.point_count == 0:
            raise InputError("has no points")
        units = units_of(file.projection)
        fields = joined(_chunks(file.reader()))
    axes = [fields[axis] for axis in "xyz"]
    box = np.array([[axis.min() for axis in axes], [axis.max() for axis in axes]])
    metres = to_metres(axes, units, origin=box[0].tolist())
    converted = ConvertedFields(fields | dict(zip("xyz", metres, strict=True)))
    converted.box = box
    return converted


def count_rows(path: Path) -> int:
    """How many points the header announces."""
    with LasFile(path) as file:
        return file.point_count


def scene_chunks(
    path: Path, labels: str | Literal[False] | None, attributes: Collection[str], unit: float
) -> Iterator[Scene]:
    """Yields all points in metres, with the codes of the field `labels` or the classification.

    `unit` is the metres in a unit of a file that states none.
    """
    with LasFile(path) as file:
        if file.point_count == 0:
            raise InputError("has no points")
        units = units_of(file.projection)
        units = Units(unit) if units == Units() else units
        reader = file.reader(None if labels else _layers(attributes))
        header, origin = reader.header, None
        names = list(header.point_format.dimension_names)
        field = names[label_places(names, labels)[0]] if labels else "classification"
        columns = [c for name in attributes for c in SCENE_ATTRIBUTES[name] if c in names]
        size = min(_SCENE_CHUNK_POINTS, _SCENE_CHUNK_BYTES // header.point_format.size)
        for points in reader.chunk_iterator(size):
            axes = [np.asarray(points[axis]) for axis in "xyz"]
            origin = origin or _origin(header, axes)
            fields = dict(zip("xyz", to_metres(axes, units, origin), strict=True))
            fields |= {column: np.asarray(points[column]) for column in columns}
            codes = None
            if labels is not False:
                codes = as_codes(np.asarray(points[field]), f"field {field!r}", len(points))
            scene = Scene.from_fields(fields, attributes, codes)
            yield dataclasses.replace(scene, valid=scene.valid & is_valid(points))


def _layers(attributes: Collection[str]) -> laspy.DecompressionSelection:
    layers = laspy.DecompressionSelection
    needed = layers.XY_RETURNS_CHANNEL | layers.Z | layers.CLASSIFICATION | layers.FLAGS
    optional = {
        "intensity": layers.INTENSITY,
        "colour": layers.RGB,
        "normals": layers.ALL_EXTRA_BYTES,
    }
    for name in optional.keys() & attributes:
        needed |= optional[name]
    return needed


def _origin(header: laspy.LasHeader, axes: Sequence[np.ndarray]) -> list[float]:
    """The header's lowest corner, which no order of the points changes, unless it is stale."""
    first = np.array([axis[0] for axis in axes])
    margin = np.abs(header.scales)
    if ((header.mins - margin <= first) & (first <= header.maxs + margin)).all():
        return header.mins.tolist()
    return first.tolist()


def is_valid(points: laspy.ScaleAwarePointRecord) -> np.ndarray:
    """For each point, whether it is neither withheld nor classified as noise."""
    classes = np.asarray(points["classification"])
    low, high = _NOISE_CLASSES
    return (np.asarray(points["withheld"]) == 0) & (classes != low) & (classes != high)


def _chunks(reader: laspy.LasReader) -> Iterator[Fields]:
    layout = reader.header.point_format
    extras = {"intensity", "red", "green", "blue"} & {*layout.standard_dimension_names}
    kept = 0
    for points in reader.chunk_iterator(_CHUNK_BYTES // layout.size):
        valid = is_valid(points)
        kept += valid.sum()
        rows = slice(None) if valid.all() else valid
        yield {
            name: np.ascontiguousarray(np.asarray(points[name])[rows])
            for name in ("x", "y", "z", *extras)
        }
    if not kept:
        raise InputError("has only points that are withheld, or classified as noise (7 or 18)")
