"""Axes, attributes and limits that files, records and models agree on."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from tfrecords_tools.errors import InputError

MAX_POINTS = 50_000_000
"""The most points, vertices or faces in one cloud or mesh."""

MAX_FILE_BYTES = 8 * 2**30

CLASSIFICATION, SEGMENTATION = TASKS = ("classification", "segmentation")
"""A label for each object, or a label for each point of a scene."""

ATTRIBUTES = {
    "normals": ("nx", "ny", "nz"),
    "colour": ("red", "green", "blue"),
    "intensity": ("intensity",),
}
"""What a point may carry besides its position, and the columns that hold it."""

SCENE_ATTRIBUTES = {**ATTRIBUTES, "returns": ("return_number", "number_of_returns")}
"""The same for a point of a scene, which may also say which return of its pulse it is."""

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}
"""The units that a user can name, in metres."""

ROTATIONS_TO_Z = {
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "y": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "-y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "x": ((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
    "-x": ((0, 0, -1), (0, 1, 0), (1, 0, 0)),
}
"""For each up axis, the rotation R (never a mirror) that makes `points @ R` stand along +Z."""

_FORMAT_AXES = {
    **dict.fromkeys([".glb", ".gltf"], ("gltf", "y")),
    **dict.fromkeys([".las", ".laz"], ("las", "z")),
    ".3mf": ("3mf", "z"),
    ".bin": ("kitti", "z"),
    ".e57": ("e57", "z"),
    ".ptx": ("ptx", "z"),
}
"""The name and the up axis of each format that has one, by suffix."""


class DefaultColumns(str):
    """A `--columns` value that gives way to a header which names x, y and z."""


@dataclasses.dataclass(frozen=True)
class Conventions:
    """How a model's training files were read. It applies only to files that do not say.

    Attributes:
        up: the up axis.
        columns: where tables and arrays keep their coordinates.
        overridden_formats: the formats, such as `"gltf"`, whose own up axis gives way to `up`.
    """

    up: str = "z"
    columns: str | None = None
    overridden_formats: tuple[str, ...] = ()

    def up_for(self, file_name: str) -> str:
        """The up axis of a file: its format's own, unless that is overridden, else `up`."""
        name, axis = _format_of(file_name)
        return axis if axis and name not in self.overridden_formats else self.up

    def columns_for(self, columns: str | None) -> str | None:
        """What to give a reader: the caller's `columns`, else the stored ones as a default."""
        return columns or (DefaultColumns(self.columns) if self.columns else None)


def format_up(file_name: str) -> str | None:
    """The up axis that a file's format defines, if it defines one."""
    return _format_of(file_name)[1]


def overridden_formats(file_names: Iterable[str], up: str) -> tuple[str, ...]:
    """The formats among these files whose own up axis is not `up`."""
    formats = set(map(_format_of, file_names))
    return tuple(sorted(name for name, axis in formats if axis not in (None, up)))


def _format_of(file_name: str) -> tuple[str, str | None]:
    return _FORMAT_AXES.get(PurePath(file_name).suffix.lower(), ("", None))


def parse_up(text: str) -> str:
    """Returns the key of `ROTATIONS_TO_Z` for an axis such as `Y`, `+y` or `-z`."""
    axis = text.strip().lower().replace("\N{MINUS SIGN}", "-").removeprefix("+")
    if axis not in ROTATIONS_TO_Z:
        raise InputError(f"up must be one of {', '.join(ROTATIONS_TO_Z)}, not {text!r}")
    return axis


def parse_unit(text: str) -> float:
    """Returns the metres in a unit such as `ft`."""
    if (name := text.strip().lower()) not in UNITS:
        raise InputError(f"unit must be one of {', '.join(UNITS)}, not {text!r}")
    return UNITS[name]


def check_count(count: int, what: str = "points") -> None:
    """Refuses a count past `MAX_POINTS`."""
    if count > MAX_POINTS:
        raise InputError(f"claims {count:,} {what}; the limit is {MAX_POINTS:,}")


def check_not_degrees(low: Sequence[float], high: Sequence[float]) -> None:
    """Refuses a bounding box that only longitudes, latitudes and heights would give.

    In degrees, an object is some 100,000 times too narrow for its height. It also lies where
    degrees can, and not around the origin, where there is only sea.
    """
    nearer, farther = sorted(max(abs(low[i]), abs(high[i])) for i in range(2))
    width, height = max(high[0] - low[0], high[1] - low[1]), high[2] - low[2]
    # A real object that is less than 0.002 wide is rare; one that is wider can be a mast.
    slenderness = 50 if width < 0.002 else 2000
    if nearer <= 90 and 4 < farther <= 360 and 0 < width < min(1, height / slenderness):
        raise InputError(
            f"seems to hold degrees of longitude and latitude: it is {width:.2g} wide and "
            f"{height:.3g} high; project them first, for example to UTM"
        )


def check_whole(announced: int, held: int, what: str = "points") -> None:
    """Refuses a file that holds another number than its header says."""
    if held != announced:
        cause = "is cut off" if held < announced else "has a wrong header"
        raise InputError(f"{cause}: it announces {announced:,} {what} but holds {held:,}")
