"""`segment` from LAZ to LAZ, in turns with boosted trees, and on a huge tile."""

import functools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from experiments.benchmark.data import peak_megabytes
from experiments.benchmark.measuring import seconds
from experiments.benchmark.trees import Trees
from pc_lnl.inference.opening import load_for_scenes
from pc_lnl.inference.scene_files import segment_file
from pc_lnl.models.shipped import DEFAULT_SEGMENTER
from tfrecords_tools.datasets.town import write_town

_SIDE, _DENSITY = 210, 20
"""A generated town of this many metres and pulses a square metre has about a million points."""

_TURNS = 3


def write_tile(path: Path, town: Path, copies: int) -> int:
    """Lays copies of a town out in rows, and returns the number of points."""
    scan, across = laspy.read(town), int(np.ceil(copies**0.5))
    x, y, step = np.array(scan.X), np.array(scan.Y), round(_SIDE / scan.header.scales[0])
    with laspy.open(path, "w", header=scan.header) as file:
        for row, column in (divmod(i, across) for i in range(copies)):
            scan.X, scan.Y = x + column * step, y + row * step
            file.write_points(scan.points)
    return copies * len(x)


def run(copies: tuple[int, int, int] = (2, 5, 50)) -> dict[str, Any]:
    """Points a second without start-up, and then for whole commands with their peak memory."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        town, tile = write_town(folder / "town.laz", 0, _SIDE, _DENSITY), folder / "tile.laz"
        small = write_town(folder / "small.laz", 1, 80, _DENSITY)
        ours = functools.partial(segment_file, load_for_scenes(DEFAULT_SEGMENTER))
        labellers: dict[str, Any] = {"trees": Trees(small).segment, "segment": ours}
        count = write_tile(tile, town, copies[0])
        ours(tile, folder / "warm.laz")
        paces: dict[str, list[float]] = {name: [] for name in labellers}
        for turn in range(_TURNS):
            for name, label in labellers.items():
                target = folder / f"{name}{turn}.laz"
                paces[name].append(count / seconds(functools.partial(label, tile, target)))
        ratios = sorted(np.divide(paces["segment"], paces["trees"]).tolist())
        medians = {name: statistics.median(own) for name, own in paces.items()}
        commands = [_command(tile, town, number) for number in copies[1:]]
    return {"points": count, **medians, "ratios": ratios, "commands": commands}


def _command(tile: Path, town: Path, copies: int) -> dict[str, float]:
    count, peaks = write_tile(tile, town, copies), []
    arguments = "segment", tile, "--out", tile.with_name(f"out{copies}")
    took = seconds(lambda: peaks.append(peak_megabytes(*arguments)))
    return {"points": count, "pace": count / took, "MB": peaks[0]}
