"""Draws upright clouds, so that a wrong up axis or column shows at a glance."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfrecords_tools.cloud import Cloud
from tfrecords_tools.files import atomic

_HEADING, _TILT = math.radians(35), math.radians(20)
_RIGHT = np.array([math.cos(_HEADING), math.sin(_HEADING), 0])
_AWAY = np.array([-math.sin(_HEADING), math.cos(_HEADING), 0])
_UP = math.sin(_TILT) * _AWAY + [0, 0, math.cos(_TILT)]


def draw_samples(samples: Mapping[str, np.ndarray], up: str, path: Path) -> None:
    """Writes a PNG of titled clouds. `up` labels the arrow beside each."""
    across = math.ceil(math.sqrt(1.5 * len(samples))) if len(samples) > 1 else 1
    down = math.ceil(len(samples) / across)
    side = 5 if len(samples) == 1 else 2.2
    figure = Figure((side * across, side * down), layout="constrained")
    for place, (title, points) in enumerate(samples.items(), 1):
        axes = figure.add_subplot(
            down, across, place, aspect=1, xlim=(-1.3, 1.05), ylim=(-1.05, 1.05)
        )
        draw_cloud(axes, points, side)
        axes.arrow(-1.15, -0.7, 0, 0.6, width=0.012, head_width=0.08, color="firebrick")
        axes.text(
            -1.15, -0.9, f"{'+' * (len(up) == 1)}{up.upper()} up", ha="center", color="firebrick"
        )
        axes.set_title(title[:30], parse_math=False)
    with atomic(path) as draft:
        save_png(figure, draft, dpi=100)


def draw_cloud(axes: Axes, points: np.ndarray, inches: float) -> None:
    """Fits a cloud into the unit circle, coloured by height, with dots that suit the size."""
    points = Cloud(points).thinned(4096).points
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    points = points[np.argsort(-points @ _AWAY)] / np.linalg.norm(points, axis=1).max()
    size = np.clip(inches * 1500 / len(points), 1, 12)
    axes.scatter(*project(points), s=size, c=points[:, 2], linewidths=0)
    axes.set_axis_off()


def project(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where points lie on the page, seen from a little above."""
    return points @ _RIGHT, points @ _UP


def save_png(figure: Figure, file: Path | BinaryIO, dpi: int) -> None:
    """A character that the font lacks is drawn as a box, without a warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="png", dpi=dpi)


def draw_rows(rows: Sequence[Sequence[tuple[str, np.ndarray]]], path: Path) -> None:
    """Writes a PNG with a row of titled clouds for each list."""
    across = max(map(len, rows))
    figure = Figure((2.2 * across, 2.4 * len(rows)), layout="constrained")
    for down, row in enumerate(rows):
        for place, (title, points) in enumerate(row, down * across + 1):
            axes = figure.add_subplot(
                len(rows), across, place, aspect=1, xlim=(-1, 1), ylim=(-1, 1)
            )
            draw_cloud(axes, points, 2.2)
            axes.set_title(title, fontsize=9, parse_math=False)
    with atomic(path) as draft:
        save_png(figure, draft, dpi=100)
