"""The baseline for scenes: eigen features at three scales, heights, and boosted trees."""

from collections.abc import Iterator
from pathlib import Path

import laspy
import numpy as np
from scipy import ndimage, spatial
from sklearn.ensemble import HistGradientBoostingClassifier

CELL = 0.25
_SCALES, _NEIGHBOURS = (1, 3, 9), 16
_FILTER_WIDTHS = (1, 3, 9, 27, 61)


class Trees:
    """Labels one point of each occupied cell, and gives its label to the cell's other points."""

    def __init__(self, labelled: Path) -> None:
        scan = laspy.read(labelled)
        table, firsts, _ = _describe(scan)
        self._trees = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
        self._trees.fit(table, np.asarray(scan.classification)[firsts])

    def segment(self, source: Path, target: Path) -> None:
        """Writes a LAS or LAZ file again with its labels."""
        scan = laspy.read(source)
        table, _, cells = _describe(scan)
        scan.classification = self._trees.predict(table)[cells]
        scan.write(target)


def _describe(scan: laspy.LasData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row of features for each cell, each cell's first point, and each point's cell."""
    xyz = (scan.xyz - scan.header.mins).astype(np.float32)
    firsts, cells = _one_per_cell(xyz, CELL)
    number, count = (np.asarray(x)[firsts] for x in (scan.return_number, scan.number_of_returns))
    columns = [number == 1, number == count, count, *_heights(xyz[firsts])]
    for scale in _SCALES:
        columns += _eigen_features(xyz[firsts], scale * CELL)
    return np.column_stack(columns), firsts, cells


def _one_per_cell(xyz: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    places = np.maximum(xyz // side, 0).astype(np.int64).T
    keys = np.ravel_multi_index(tuple(places), places.max(axis=1) + 1)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _eigen_features(xyz: np.ndarray, side: float) -> list[np.ndarray]:
    firsts, cells = _one_per_cell(xyz, side)
    sample = xyz[firsts]
    patches = sample[spatial.KDTree(sample).query(sample, _NEIGHBOURS, workers=-1)[1]]
    means = patches.mean(axis=1)
    centred = patches - means[:, None]
    values, vectors = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)
    trace, normals = values.sum(axis=1) + 1e-9, vectors[..., 0] * np.sign(vectors[:, 2:, 0])
    own = [*(values.T / trace), trace, normals[:, 2], abs(vectors[:, 2, 2])]
    own.append(np.ptp(patches[..., 2], axis=1))
    offsets = xyz - means[cells]
    return [*(x[cells] for x in own), offsets[:, 2], np.sum(offsets * normals[cells], axis=1)]


def _heights(xyz: np.ndarray) -> Iterator[np.ndarray]:
    """Above the lowest point and below the highest, in squares of several widths."""
    pixels = tuple(np.maximum(xyz[:, :2] // (2 * CELL), 0).astype(int).T)
    for sign in (1, -1):
        raster = np.full([axis.max() + 1 for axis in pixels], np.inf, np.float32)
        np.minimum.at(raster, pixels, sign * xyz[:, 2])
        for width in _FILTER_WIDTHS:
            yield sign * xyz[:, 2] - ndimage.minimum_filter(raster, width)[pixels]
