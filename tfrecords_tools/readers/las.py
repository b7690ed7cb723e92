"""LAS and LAZ."""

from pathlib import Path

import laspy
import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import check_count
from tfrecords_tools.errors import InputError


def read(path: Path, columns: str | None) -> Fields:
    """Reads scaled coordinates, with intensity and any colour."""
    with laspy.open(path, read_evlrs=False) as file:
        announced = file.header.point_count
        check_count(announced)
        points = file.read_points(announced)
    if len(points) != announced:
        raise InputError(f"is cut off: it announces {announced:,} points but holds {len(points):,}")
    extras = {"intensity", "red", "green", "blue"} & set(points.point_format.dimension_names)
    return {name: np.asarray(points[name]) for name in ("x", "y", "z", *extras)}
