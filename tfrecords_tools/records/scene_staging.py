"""Reads a scene once, cuts it into areas, and holds those on disk.

Only one block of rows is in memory at a time. The blocks are written as they are read. Once a
sample has given the cuts, each block is sorted by area in its place, so that an area is one run of
rows from each block.
"""

import dataclasses
import functools
import secrets
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from tfrecords_tools.cloud import Cloud
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.scenes import count_rows
from tfrecords_tools.records.areas import Cuts, footprint
from tfrecords_tools.records.integrity import checksum_attributes
from tfrecords_tools.records.scales import Scale, find_scales
from tfrecords_tools.records.staging import attempt, read_in_parallel, rounded
from tfrecords_tools.scene import Scene
from tfrecords_tools.sources.scenes import SceneEntry, SceneSource

NO_LABELS = "has no labels"

_BLOCK_POINTS = 2**20
_SAMPLE_POINTS = 2**21
"""A larger scene is cut by a sample of about this size."""

_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


class _Block(NamedTuple):
    """Rows of type `dtype` from `offset` on. Area `i` has those from `starts[i]` to the next."""

    offset: int
    dtype: np.dtype
    starts: np.ndarray


class Area(NamedTuple):
    """What is known of an area that waits on disk. `code_counts` has its points by code."""

    digest: str
    corner: Sequence[float]
    extent: Sequence[float]
    footprint: float
    attributes: Sequence[str]
    code_counts: Mapping[int, int]
    checksum: int


@dataclasses.dataclass(frozen=True)
class StagedScene:
    """A file's valid points, which wait at `path`."""

    path: Path
    blocks: Sequence[_Block]
    scales: Mapping[str, Scale]
    full_scales: Mapping[str, float]
    areas: Sequence[Area] = ()

    def fetch(self, number: int) -> Scene:
        """Reads an area back. Its points are in the file's order."""
        parts = []
        with self.path.open("rb") as file:
            for block in self.blocks:
                start, end = block.starts[number : number + 2].tolist()
                if start < end:
                    rows = _read_rows(file, block, start, end)
                    names = (block.dtype.names or ())[2:]
                    attributes = {name: rows[name] for name in names}
                    parts.append(
                        Scene(rows["points"], attributes, self.full_scales, codes=rows["codes"])
                    )
        return Scene.joined(parts)


def stage_scenes(folder: Path, source: SceneSource) -> Iterator[StagedScene | InputError]:
    """Writes each entry's points into `folder`, and yields their description or what is wrong."""
    return read_in_parallel(source.entries, source.files, functools.partial(_stage_batch, folder))


def _stage_batch(folder: Path, entries: Sequence[SceneEntry]) -> list[StagedScene | InputError]:
    return [attempt(entry.id, functools.partial(_stage, folder, entry)) for entry in entries]


def _stage(folder: Path, entry: SceneEntry) -> StagedScene:
    path = folder / secrets.token_hex(8)
    blocks: list[_Block] = []
    samples, scales, full_scales = [], dict[str, Scale](), dict[str, float]()
    with path.open("w+b") as file:
        for part, rows_in_file in _valid_parts(entry):
            rows = _as_rows(part)
            blocks.append(_Block(file.tell(), rows.dtype, np.array([0, len(rows)])))
            file.write(rows.data)
            samples.append(_sample(part.points, _SAMPLE_POINTS / rows_in_file))
            full_scales |= part.full_scales
            for name, scale in find_scales(part).items():
                scales[name] = max(scale, scales.get(name, scale), key=lambda s: s.needed)
        if not blocks:
            raise InputError(
                f"{entry.file}: has only points that are withheld, or classified as noise (7 or 18)"
            )
        cuts = Cuts.of(np.concatenate(samples), sum(int(block.starts[-1]) for block in blocks))
        if cuts.count > 1:
            blocks = [_sort_by_area(file, block, cuts) for block in blocks]
    staged = StagedScene(path, blocks, scales, full_scales)
    return dataclasses.replace(
        staged, areas=[_describe(staged.fetch(number)) for number in range(cuts.count)]
    )


def _valid_parts(entry: SceneEntry) -> Iterator[tuple[Scene, int]]:
    """Runs of valid rows that fit a block, each with the number of rows in the whole file."""
    announced = count_rows(entry.file)
    for chunk in entry.chunks():
        if chunk.codes is None:
            raise InputError(f"{entry.file}: {NO_LABELS}; name their field or column with --labels")
        for start in range(0, len(chunk.points), _BLOCK_POINTS):
            part = chunk.take(slice(start, start + _BLOCK_POINTS))
            if part.valid.any():
                valid = part if part.valid.all() else part.take(part.valid)
                yield valid, announced or len(chunk.points)


def _as_rows(scene: Scene) -> np.ndarray:
    layout = [(name, "f4", values.shape[1:]) for name, values in scene.attributes.items()]
    rows = np.empty(len(scene.points), [("points", "f8", (3,)), ("codes", "i8", ()), *layout])
    for name, values in {"points": scene.points, "codes": scene.codes, **scene.attributes}.items():
        rows[name] = values
    return rows


def _sample(points: np.ndarray, share: float) -> np.ndarray:
    """About `share` of the points, by a hash of each, so that their order does not matter."""
    if share >= 1:
        return points
    bits = np.ascontiguousarray(points).view(np.uint64)
    keys = (bits ^ (bits >> np.uint64(32))) @ _HASH_FACTORS
    keys = (keys ^ (keys >> np.uint64(29))) * _HASH_FACTORS[0]
    return points[keys < np.uint64(share * 2.0**64)]


def _read_rows(file: BinaryIO, block: _Block, start: int, end: int) -> np.ndarray:
    file.seek(block.offset + start * block.dtype.itemsize)
    return np.frombuffer(file.read((end - start) * block.dtype.itemsize), block.dtype)


def _sort_by_area(file: BinaryIO, block: _Block, cuts: Cuts) -> _Block:
    rows = _read_rows(file, block, 0, int(block.starts[-1]))
    areas = cuts.assign(rows["points"])
    # NumPy sorts small integers in linear time.
    order = np.argsort(areas.astype(np.min_scalar_type(cuts.count)), kind="stable")
    file.seek(block.offset)
    file.write(rows.take(order).data)
    return block._replace(starts=np.append(0, np.bincount(areas, minlength=cuts.count).cumsum()))


def _describe(area: Scene) -> Area:
    cloud = Cloud(np.asfortranarray(area.points), area.attributes, full_scales=area.full_scales)
    low, high = cloud.bounds()
    codes = np.ascontiguousarray(area.codes)
    distinct, counts = np.unique(codes, return_counts=True)
    return Area(
        digest=cloud.digest(),
        corner=low.tolist(),
        extent=rounded(high - low),
        footprint=rounded(np.array([footprint(cloud.points)]))[0],
        attributes=tuple(area.attributes),
        code_counts=dict(zip(distinct.tolist(), counts.tolist(), strict=True)),
        checksum=zlib.crc32(codes.data, checksum_attributes(cloud)),
    )
