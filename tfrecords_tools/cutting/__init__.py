"""Cuts a labelled scene into one file for each connected object."""

import contextlib
import logging
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import laspy
import numpy as np
import pyproj

from tfrecords_tools.classes import Classes
from tfrecords_tools.conventions import parse_up
from tfrecords_tools.cutting.choice import classes_of, named_classes, object_classes
from tfrecords_tools.cutting.components import components, spacing
from tfrecords_tools.cutting.folder import TABLE, Piece, add_pieces, read_table
from tfrecords_tools.cutting.pieces import write_las_pieces, write_ply_pieces
from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import PathLike
from tfrecords_tools.readers.labels import NO_CODE
from tfrecords_tools.readers.scanners.las_file import LasFile
from tfrecords_tools.readers.scenes import count_rows, is_las, read_scene, scene_chunks
from tfrecords_tools.scene import Scene
from tfrecords_tools.writers import stored_class_names

__all__ = ["MIN_POINTS", "TABLE", "Piece", "cut"]

log = logging.getLogger(__name__)

MIN_POINTS = 30

_MAX_GAP_RATIO = 3
"""How much wider than the scene's spacing a class's may be. Scattered points are no object."""


def cut(
    file: PathLike,
    out: PathLike,
    only: str | Sequence[str | int] | None = None,
    classes: Classes | PathLike | None = None,
    gap: float | None = None,
    min_points: int = MIN_POINTS,
    labels: str | int | None = None,
    up: str | None = None,
    columns: str | None = None,
) -> list[Piece]:
    """Writes each connected object to `out/<class>/<stem>_<number>`, and lists them in a table.

    LAS and LAZ give pieces of their own format, and other formats PLY. The pieces replace those
    that an earlier call cut from the same file. Those of other files stay.

    >>> tfrecords_tools.cut("labelled/tile.laz", "objects", only=["building"])

    Args:
        file: a scene with a class for each point.
        out: the folder. It can then be given to `train` or `predict`.
        only: the classes to cut, by name in any letter case or by code; a string may list them
            with commas. By default, all but ground, water, roads, noise and unlabelled points.
        classes: names and merges the codes. By default the names are those that the file stores,
            else ASPRS's for LAS, else the codes.
        gap: points that are nearer than this share an object. It is in metres if the file states
            a unit. By default it follows the spacing of each class's points.
        min_points: smaller objects are left out.
        labels, columns: where the codes and the coordinates are, as for `read_scene`.
        up: the file's up axis. PLY pieces are rotated from it to Z up.

    Returns:
        The pieces, class by class, each class from its largest to its smallest.

    Raises:
        InputError: with the file's name and what is wrong.
    """
    file, out, up = Path(file), Path(out), parse_up(up or "z")
    if gap is not None and not 0 < gap < math.inf:
        raise InputError(f"--gap must be a distance above 0, not {gap}")
    if min_points < 2:
        raise InputError(f"--min-points must be at least 2, not {min_points}")
    given = classes if classes is None or isinstance(classes, Classes) else Classes.read(classes)
    names = {} if labels and is_las(file) else stored_class_names(file)
    scene = None if is_las(file) else read_scene(file, "z", columns, labels)
    points, codes = _compact(file, scene, labels)

    with as_input_error(file, f"cannot be cut into {out}"):
        read_table(out)  # so that a damaged one is refused before the work
        present = np.unique(codes).tolist()
        classes = given or classes_of(present, names, asprs=is_las(file))
        found = {classes.names[label] for label in classes.labels(present) if label >= 0}
        chosen = object_classes(classes, found) if only is None else named_classes(classes, only)
        spared = [name for name in classes.names if name not in chosen]
        if only is None and (skipped := [name for name in spared if name in found]):
            log.info("%s: not cutting %s; --only can ask for it", file.name, ", ".join(skipped))
        objects, kinds = _objects(points, codes, classes, found & {*chosen}, gap, min_points)
        del points, codes
        counts = np.bincount(objects[objects >= 0]).tolist()

        out.mkdir(parents=True, exist_ok=True)
        # With this prefix, `atomic` removes the folder of a killed process a day later.
        with tempfile.TemporaryDirectory(prefix=".incomplete-", dir=out) as scratch:
            suffix = ".ply" if scene else file.suffix.lower()
            targets = [Path(scratch, f"{number}{suffix}") for number in range(len(kinds))]
            if scene:
                boxes = write_ply_pieces(scene, objects, targets, up, names)
            else:
                boxes = write_las_pieces(file, objects, targets)
            drafts = [
                Piece(targets[i], kinds[i], tuple(low.tolist()), tuple(high.tolist()), counts[i])
                for i, low, high in sorted(boxes, key=lambda box: box[0])
            ]
            replaced = None if only is None else chosen
            return add_pieces(out, file, drafts, None if scene else _crs(file), replaced, spared)


def _compact(
    file: Path, scene: Scene | None, labels: str | int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The points as float32, from a place among them, and the codes, with none for invalid rows."""
    count = len(scene.points) if scene else count_rows(file) or 0
    points, codes = np.empty((0, 3), np.float32), np.empty(0, np.int16)
    origin, start = None, 0
    for chunk in [scene] if scene else scene_chunks(file, labels=labels, attributes=()):
        if chunk.codes is None:
            raise InputError(
                f"{file}: has no labels; label it with pc-lnl segment, or name their field with "
                "--labels"
            )
        if start == 0:  # By now the reader has checked the header's count.
            points = np.zeros((count, 3), np.float32)
            codes = np.empty(count, np.int64 if scene or labels else np.int16)
        rows = slice(start, start := start + len(chunk.points))
        codes[rows] = np.where(chunk.valid, chunk.codes, NO_CODE)
        if chunk.valid.any():
            origin = chunk.points[chunk.valid.argmax()] if origin is None else origin
            with np.errstate(all="ignore"):
                points[rows] = chunk.points - origin
    return points, codes


def _objects(
    points: np.ndarray,
    codes: np.ndarray,
    classes: Classes,
    chosen: set[str],
    gap: float | None,
    min_points: int,
) -> tuple[np.ndarray, list[str]]:
    """Each row's object, or -1, and each object's class."""
    objects = np.full(len(codes), -1, np.int32)
    kinds: list[str] = []
    widest = 0.0
    if chosen and not gap:
        has_code = codes != NO_CODE
        widest = _MAX_GAP_RATIO * spacing(points if has_code.all() else points[has_code])
    for name, own in zip(classes.names, classes.codes, strict=True):
        if name not in chosen:
            continue
        rows = np.isin(codes, own, kind="sort") & (codes != NO_CODE)
        members = points[rows]
        side = gap or min(spacing(members), widest)
        if not side:  # All its points are one.
            continue
        numbers = components(members, side)
        sizes = np.bincount(numbers)
        kept = np.argsort(-sizes, kind="stable")[: (sizes >= min_points).sum()]
        ranks = np.full(len(sizes), -1, np.int32)
        ranks[kept] = len(kinds) + np.arange(len(kept))
        objects[rows] = ranks[numbers]
        kinds += [name] * len(kept)
        log.info(
            "%s: %d objects at a gap of %.3g; %d points are in objects of under %d, and left out",
            *(name, len(kept), side, len(members) - sizes[kept].sum(), min_points),
        )
    return objects, kinds


def _crs(file: Path) -> pyproj.CRS | None:
    """The horizontal coordinate system of a LAS file, if it names one."""
    with LasFile(file) as opened:
        header = laspy.LasHeader()
        for number, content in opened.projection.items():
            header.vlrs.append(
                laspy.vlrs.known.vlr_factory(laspy.VLR("LASF_Projection", number, "", content))
            )
    with contextlib.suppress(pyproj.exceptions.CRSError):
        if crs := header.parse_crs():
            return crs.to_2d()
    return None
