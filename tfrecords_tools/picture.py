"""Draws sample clouds, so that a wrong up axis or column shows at a glance."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tfrecords_tools.cloud import Cloud
from tfrecords_tools.files import atomic

_HEADING, _TILT = math.radians(35), math.radians(20)
_RIGHT = np.array([math.cos(_HEADING), math.sin(_HEADING), 0])
_AWAY = np.array([-math.sin(_HEADING), math.cos(_HEADING), 0])
_UP = math.sin(_TILT) * _AWAY + [0, 0, math.cos(_TILT)]


def draw_samples(samples: Mapping[str, np.ndarray], up: str, path: Path) -> None:
    """Writes a PNG of upright clouds, coloured by height. `up` labels the arrow beside each."""
    across = math.ceil(math.sqrt(1.5 * len(samples))) if len(samples) > 1 else 1
    down = math.ceil(len(samples) / across)
    side = 5 if len(samples) == 1 else 2.2
    figure = Figure((side * across, side * down), layout="constrained")
    for place, (title, points) in enumerate(samples.items(), 1):
        points = Cloud(points).thinned(4096).points
        points = points - (points.min(axis=0) + points.max(axis=0)) / 2
        points = points[np.argsort(-points @ _AWAY)] / np.linalg.norm(points, axis=1).max()
        axes = figure.add_subplot(
            down, across, place, aspect=1, xlim=(-1.3, 1.05), ylim=(-1.05, 1.05)
        )
        size = np.clip(side * 1500 / len(points), 1, 12)
        axes.scatter(points @ _RIGHT, points @ _UP, size, points[:, 2], linewidths=0)
        axes.arrow(-1.15, -0.7, 0, 0.6, width=0.012, head_width=0.08, color="firebrick")
        axes.text(
            -1.15, -0.9, f"{'+' * (len(up) == 1)}{up.upper()} up", ha="center", color="firebrick"
        )
        axes.set_title(title[:30], parse_math=False)
        axes.set_axis_off()
    with atomic(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(draft, format="png", dpi=100)
