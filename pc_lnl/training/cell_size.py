"""Chooses the size of a scene's smallest cells from the training data."""

import math

import numpy as np

from pc_lnl.training.windows import cell_numbers
from tfrecords_tools.records.index import Records

_AREAS = 16
_POINTS_PER_CELL = 3
_PURITY = 0.997
_CELLS_ACROSS = 24


def choose_cell_size(records: Records, rows: np.ndarray) -> float:
    """The smallest size at which a cell holds three points, or a larger one that loses no label.

    A size loses no label while, averaged over the classes, 99.7 % of a class's points lie in cells
    in which it is the most common. An area stays at least 24 cells across.
    """
    some = rows[:: math.ceil(len(rows) / _AREAS)]
    areas = [(example["points"], example["labels"]) for example in records.examples(some)]
    largest = (
        float(np.median([np.ptp(points, axis=0).max() for points, _ in areas])) / _CELLS_ACROSS
    )
    step = math.floor(10 * math.log10(max(largest, 1e-6)))
    while _is_coarse(areas, 10 ** (step / 10)) and step > -80:
        step -= 1
    return float(f"{10 ** (step / 10):.2g}")


def _is_coarse(areas: list[tuple[np.ndarray, np.ndarray]], size: float) -> bool:
    """Whether cells of this size hold more points than they need, and mix the classes."""
    classes = 1 + max(int(labels.max()) for _, labels in areas)
    cells, points, pure, total = 0, 0, np.zeros(classes), np.zeros(classes)
    for xyz, labels in areas:
        numbers = cell_numbers(xyz, size)
        count = int(numbers.max()) + 1
        cells, points = cells + count, points + len(xyz)
        pairs = (numbers * classes + labels)[labels >= 0]
        table = np.bincount(pairs, minlength=count * classes).reshape(count, classes)
        pure += np.bincount(table.argmax(axis=1), table.max(axis=1), classes)
        total += table.sum(axis=0)
    purity = np.mean(pure[total > 0] / total[total > 0])
    return bool(points / cells > _POINTS_PER_CELL and purity < _PURITY)
