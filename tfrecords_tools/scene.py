"""A whole scan: every row of its file, with the class codes that the file gives."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np

from tfrecords_tools.cloud import Fields, stack_attributes, transform
from tfrecords_tools.conventions import ROTATIONS_TO_Z, SCENE_ATTRIBUTES


@dataclasses.dataclass(frozen=True)
class Scene:
    """A scan's points, with one row for each row of its file, in the file's order.

    Attributes:
        points: `(n, 3)` float64, Z up, in metres where the file states its unit.
        attributes: `(n, width)` float32 arrays by name, with the values that the file has.
            `returns` holds the return number and the number of returns.
        full_scales: the value of full colour and of full intensity, where the format says.
        valid: `(n,)`, false for rows that are not finite, are withheld or are classified as noise.
            By default it marks the finite rows.
        codes: `(n,)` integers, the file's own class codes, or `None` if it has none.
    """

    points: np.ndarray
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    full_scales: Mapping[str, float] = dataclasses.field(default_factory=dict)
    valid: np.ndarray = None  # type: ignore[assignment]
    codes: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.valid is None:
            x, y, z = np.isfinite(self.points).T
            object.__setattr__(self, "valid", x & y & z)

    @classmethod
    def from_fields(
        cls,
        fields: Fields,
        attributes: Collection[str] = SCENE_ATTRIBUTES,
        codes: np.ndarray | None = None,
    ) -> Self:
        """Keeps all rows, with those of the named `attributes` that are there."""
        found, full_scales = stack_attributes(fields, attributes)
        if "returns" in found and not found["returns"].any():
            del found["returns"]
        points = np.stack([fields[axis] for axis in "xyz"], axis=1, dtype=np.float64)
        return cls(points, found, full_scales, codes=codes)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts of one scene. An attribute is zero in a part that lacks it."""
        if len(parts) == 1:
            return parts[0]
        widths = {name: a.shape[1] for part in parts for name, a in part.attributes.items()}
        attributes = {
            name: np.concatenate(
                [p.attributes.get(name, np.zeros((len(p.points), width), "f4")) for p in parts]
            )
            for name, width in widths.items()
        }
        codes = [part.codes for part in parts if part.codes is not None]
        return cls(
            np.concatenate([part.points for part in parts]),
            attributes,
            {name: scale for part in parts for name, scale in part.full_scales.items()},
            np.concatenate([part.valid for part in parts]),
            np.concatenate(codes) if codes else None,
        )

    def upright(self, up: str) -> Self:
        """Rotates a scene whose `up` axis is given so that it stands along +Z."""
        if up == "z":
            return self
        points, attributes = transform(self.points, self.attributes, ROTATIONS_TO_Z[up])
        return dataclasses.replace(self, points=points, attributes=attributes)

    def take(self, rows: np.ndarray | slice) -> Self:
        """These rows, with all that belongs to them."""
        return dataclasses.replace(
            self,
            points=self.points[rows],
            attributes={name: values[rows] for name, values in self.attributes.items()},
            valid=self.valid[rows],
            codes=None if self.codes is None else self.codes[rows],
        )
