"""One object's points."""

import dataclasses
import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tfrecords_tools.conventions import (
    ATTRIBUTES,
    ROTATIONS_TO_Z,
    SCENE_ATTRIBUTES,
    check_not_degrees,
)
from tfrecords_tools.errors import InputError

type Fields = Mapping[str, np.ndarray]
"""Columns of equal length, by name: x, y, z and any of those in `ATTRIBUTES`.

An attribute's columns are uint8 or uint16 only where the format declares that depth.
"""

type Surface = Callable[[], Iterable[np.ndarray]]
"""Yields a mesh's triangles in `(faces, 3, 3)` blocks, in the file's own axes."""

_FULL_SCALES = {"uint8": 255.0, "uint16": 65535.0}
_SAMPLE_POINTS = 2**14


class SampledFields(dict[str, np.ndarray]):
    """The fields of points that were drawn on a `surface`."""

    surface: Surface


class ConvertedFields(dict[str, np.ndarray]):
    """The fields of points in metres, with their `box` in the file's own units."""

    box: np.ndarray


@dataclasses.dataclass(frozen=True)
class Cloud:
    """One object's points, and what its file says about them.

    Attributes:
        points: `(n, 3)`, finite, float64.
        attributes: `(n, width)` float32 arrays by name, with the values that the file has.
        is_upright: whether it is known to stand along +Z, so that nothing rotates it again.
        full_scales: the value of full colour and of full intensity, where the format says.
        source_up: the up axis that it was rotated from.
        surface: the mesh that the points were drawn on, if any.
        source_box: its corners in the file's coordinate system, if the reader left that system.
    """

    points: np.ndarray
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    is_upright: bool = False
    full_scales: Mapping[str, float] = dataclasses.field(default_factory=dict)
    source_up: str = "z"
    surface: Surface | None = dataclasses.field(default=None, repr=False, compare=False)
    source_box: np.ndarray | None = None

    @classmethod
    def from_fields(cls, fields: Fields, attributes: Collection[str] = ATTRIBUTES) -> Self:
        """Keeps the finite rows, with those of the named `attributes` that are there."""
        x, y, z = (fields[axis] for axis in "xyz")
        finite = np.isfinite(x) & np.isfinite(y) & np.isfinite(z)
        if not finite.any():
            raise InputError("has no finite point" if len(finite) else "has no points")
        rows = slice(None) if finite.all() else finite
        axes = [axis[rows] for axis in (x, y, z)]
        if all((axis == axis[0]).all() for axis in axes):
            raise InputError("has only one distinct point, which makes no shape")
        check_axes_not_degrees(axes)
        found, full_scales = stack_attributes(fields, attributes, rows)
        points = np.stack(axes, axis=1, dtype=np.float64)
        box = fields.box if isinstance(fields, ConvertedFields) else None
        surface = fields.surface if isinstance(fields, SampledFields) else None
        return cls(points, found, full_scales=full_scales, surface=surface, source_box=box)

    def upright(self, up: str) -> Self:
        """Rotates a cloud whose `up` axis is given so that it stands along +Z, unless it does."""
        if self.is_upright:
            return self
        rotated = self if up == "z" else self.transformed(ROTATIONS_TO_Z[up])
        return dataclasses.replace(rotated, is_upright=True, source_up=up)

    def transformed(self, matrix: ArrayLike) -> Self:
        """Multiplies the points, as rows, by a 3 x 3 matrix. Normals follow the surface."""
        points, attributes = transform(self.points, self.attributes, matrix)
        return dataclasses.replace(self, points=points, attributes=attributes)

    def take(self, rows: np.ndarray) -> Self:
        """These rows, with their attributes."""
        attributes = {name: values[rows] for name, values in self.attributes.items()}
        return dataclasses.replace(self, points=self.points[rows], attributes=attributes)

    def thinned(self, count: int) -> Self:
        """At most `count` of the points, drawn evenly with a fixed seed."""
        if len(self.points) <= count:
            return self
        random = np.random.default_rng(0)
        return self.take(np.sort(random.choice(len(self.points), count, replace=False)))

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest corner of the bounding box."""
        axes = self.points.T
        return np.array([axis.min() for axis in axes]), np.array([axis.max() for axis in axes])

    def box_in_file(self) -> np.ndarray:
        """The `(2, 3)` corners of the bounding box, in the file's axes and coordinate system."""
        if self.source_box is not None:
            return self.source_box
        return np.sort(self.bounds() @ np.transpose(ROTATIONS_TO_Z[self.source_up]), axis=0)

    def digest(self) -> str:
        """Identifies the set of points, whatever their order, their repeats or their origin."""
        x, y, z = (
            (axis - axis.min()).astype(np.float32).view(np.uint32).astype(np.uint64)
            for axis in self.points.T
        )
        keys = np.sort((x << np.uint64(32) | y) ^ (z * np.uint64(0x9E3779B97F4A7C15)))
        distinct = keys[np.append(True, keys[1:] != keys[:-1])]
        return hashlib.blake2b(distinct.tobytes(), digest_size=8).hexdigest()


def stack_attributes(
    fields: Fields, names: Collection[str], rows: np.ndarray | slice = slice(None)
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Those of the named attributes that are there, and the full scales that their types show."""
    found, full_scales = {}, {}
    for name in names:
        if all(column in fields for column in SCENE_ATTRIBUTES[name]):
            columns = [fields[column][rows] for column in SCENE_ATTRIBUTES[name]]
            found[name] = values = np.stack(columns, axis=1, dtype=np.float32)
            depth = np.result_type(*columns)
            if depth.kind == "f":
                values[~np.isfinite(values)] = 0
            if name in ("colour", "intensity") and depth.name in _FULL_SCALES:
                full_scales[name] = _FULL_SCALES[depth.name]
    return found, full_scales


def transform(
    points: np.ndarray, attributes: Mapping[str, np.ndarray], matrix: ArrayLike
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The points, as rows, times a 3 x 3 matrix, and their attributes with the normals to match."""
    matrix, attributes = np.asarray(matrix, np.float64), dict(attributes)
    if "normals" in attributes:
        attributes["normals"] = attributes["normals"] @ np.linalg.inv(matrix).T.astype("f4")
    return points @ matrix, attributes


def check_axes_not_degrees(axes: Sequence[np.ndarray]) -> None:
    """Refuses finite x, y and z that seem to be longitudes, latitudes and heights."""
    sample = [axis[:: max(1, len(axis) // _SAMPLE_POINTS)] for axis in axes]
    check_not_degrees([float(a.min()) for a in sample], [float(a.max()) for a in sample])
