"""Draws scenes from above, coloured by class."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from scipy import ndimage

from tfrecords_tools.files import atomic
from tfrecords_tools.inspection.pictures import save_png
from tfrecords_tools.records.areas import footprint

UNLABELLED = "#303030"
"""The colour of label -1."""

_NATURAL = {
    "low vegetation|grass|lawn": "#a9d66b",
    "medium vegetation|shrub|bush|hedge": "#68b04d",
    "(high )?vegetation|tree|forest|plant": "#2e7d3a",
    "ground|terrain|soil|floor": "#d2b98c",
    "building|roof|facade|house|wall": "#cf4a3c",
    "water|river|lake|sea": "#3b8ed0",
    "road|street|asphalt|pavement|sidewalk": "#77777f",
    "vehicle|car|truck": "#8e5bb5",
    "pole|tower|pylon|mast": "#f2b01e",
    "wire|cable|power ?line": "#22c3d6",
    "bridge": "#7a5230",
    "other|unclassified|clutter": "#a9b4c8",
}
_MAX_PIXELS = 1200
"""Along the longer side."""

_EMPTY = -2
_POINTS_PER_PIXEL = 2.5
_BLOCK_POINTS, _SAMPLE_POINTS = 2**20, 2**16


def class_colours(names: Sequence[str]) -> list[str]:
    """A colour for each class, as `#rrggbb`: a natural one for a name such as `water`."""
    natural: list[str | None] = []
    for name in names:
        words = re.sub(r"[\W_]+", " ", name.casefold())
        fitting = (c for key, c in _NATURAL.items() if re.search(rf"\b({key})(e?s)?\b", words))
        natural.append(next((colour for colour in fitting if colour not in natural), None))
    spare = _distinct_colours(["white", UNLABELLED, *filter(None, natural)])
    return [colour or next(spare) for colour in natural]


def draw_map(
    axes: Axes, points: np.ndarray, labels: np.ndarray, colours: Sequence[str], unit: str = "m"
) -> None:
    """Draws the class of the highest point in each pixel, with north up and a scale bar.

    Args:
        axes: where to draw. Its coordinates become those of the points.
        points: `(n, 3)`, Z up. Rows that are not finite are passed over.
        labels: `(n,)` places in `colours`, or -1 for `UNLABELLED`.
        colours: any that Matplotlib knows, such as those of `class_colours`.
        unit: the coordinates' unit, for the scale bar.
    """
    axes.set_axis_off()
    x, y, z = np.isfinite(points).T
    if not (finite := x & y & z).all():
        points, labels = points[finite], labels[finite]
    if not len(points):
        return
    low = np.array([axis.min() for axis in points.T[:2]])
    sides = np.array([axis.max() for axis in points.T[:2]]) - low
    covered = footprint(points[:: max(1, len(points) // _SAMPLE_POINTS)])
    spacing = math.sqrt(_POINTS_PER_PIXEL * covered / len(points))
    pixel = max(spacing, sides.max() / _MAX_PIXELS) or 1.0
    width, height = (sides / pixel).astype(int) + 1

    tops, shown = np.full(width * height, -np.inf), np.full(width * height, _EMPTY)
    for start in range(0, len(points), _BLOCK_POINTS):
        rows = slice(start, start + _BLOCK_POINTS)
        column, row = ((points[rows, :2] - low) / pixel).astype(int).T
        pixels, heights = row * width + column, np.ascontiguousarray(points[rows, 2])
        np.maximum.at(tops, pixels, heights)
        is_top = heights == tops[pixels]
        shown[pixels[is_top]] = labels[rows][is_top]
    palette = (255 * to_rgba_array([*colours, "none", UNLABELLED])).round().astype(np.uint8)
    extent = (low[0], low[0] + width * pixel, low[1], low[1] + height * pixel)
    axes.imshow(
        palette[_without_holes(shown.reshape(height, width))], origin="lower", extent=extent
    )
    _draw_scale(axes, width * pixel, unit)


def draw_legend(
    figure: Figure, names: Sequence[str], colours: Sequence[str], columns: int = 6
) -> None:
    """Lists the classes below a figure whose layout is `"constrained"`."""
    patches = [Patch(facecolor=colour) for colour in colours]
    legend = figure.legend(
        patches, [""] * len(names), loc="outside lower center", ncols=columns, frameon=False
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name[:24], parse_math=False)


def draw_scenes(
    scenes: Mapping[str, tuple[np.ndarray, np.ndarray]], class_names: Sequence[str], path: Path
) -> None:
    """Writes a PNG of titled maps, each from its points and their labels, with one legend."""
    across = math.ceil(math.sqrt(len(scenes)))
    down, side = math.ceil(len(scenes) / across), 7 if len(scenes) == 1 else 4
    names, colours = list(class_names), class_colours(class_names)
    figure = Figure((side * across, side * down + 0.5), layout="constrained")
    for place, (title, (points, labels)) in enumerate(scenes.items(), 1):
        axes = figure.add_subplot(down, across, place)
        draw_map(axes, points, labels, colours)
        axes.set_title(title[-40:], parse_math=False)
    if any((labels < 0).any() for _, labels in scenes.values()):
        names, colours = [*names, "unlabelled"], [*colours, UNLABELLED]
    draw_legend(figure, names, colours, columns=math.ceil(0.6 * side * across))
    with atomic(path) as draft:
        save_png(figure, draft, dpi=100)


def _distinct_colours(taken: Sequence[str]) -> Iterator[str]:
    """Colours without end, each as far as the palette allows from all before it."""
    maps = ("tab20", "tab20b", "tab20c")
    palette = np.concatenate([matplotlib.colormaps[name](range(20)) for name in maps])
    gaps = np.linalg.norm(palette[:, None] - to_rgba_array(list(taken)), axis=2).min(axis=1)
    chosen = []
    for _ in palette:
        chosen.append(palette[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(palette - chosen[-1], axis=1))
    return itertools.cycle(to_hex(tuple(colour)) for colour in chosen)


def _without_holes(shown: np.ndarray) -> np.ndarray:
    """Gives the narrow gaps between scan lines the class of the nearest pixel."""
    is_empty = shown == _EMPTY
    nearest = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    is_gap = ndimage.binary_closing(~is_empty, np.ones((3, 3)))
    return np.where(is_gap, shown[tuple(nearest)], shown)


def _draw_scale(axes: Axes, width: float, unit: str) -> None:
    """A bar of a round length, below the map's left corner."""
    power = 10.0 ** math.floor(math.log10(width / 3))
    length = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= width / 3)
    bar = AnchoredSizeBar(
        axes.transData,
        length,
        f"{length:g} {unit}",
        "upper left",
        borderpad=0,
        pad=0.3,
        sep=3,
        frameon=False,
        bbox_to_anchor=(0, 0),
        bbox_transform=axes.transAxes,
    )
    bar.size_bar.get_children()[0].set_linewidth(2)
    axes.add_artist(bar)
