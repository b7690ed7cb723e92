"""Tells a set of upright objects from one whose objects lie any way up."""

import numpy as np

from tfrecords_tools.records.index import Records

ADVICE = "the objects seem to lie any way up; if so, train with --orientation any"

_FEWEST, _MOST = 10, 100
"""Clouds from which it judges."""

_TILT = 0.11
"""Upright sets have a median tilt under 0.06, and uniformly rotated ones about 0.18."""


def looks_tumbled(records: Records, rows: np.ndarray) -> bool:
    """An upright object usually has a level principal axis, such as across a chair's seat."""
    tilts = []
    for example in records.examples(rows[:: len(rows) // _MOST + 1]):
        points = example["points"].astype(np.float64)
        points -= points.mean(axis=0)
        spreads, axes = np.linalg.eigh(points.T @ points)
        if spreads[2] > 1.5 * spreads[0]:  # the axes of a ball or a cube point anywhere
            tilts.append(np.abs(axes[2]).min())
    return len(tilts) >= _FEWEST and bool(np.median(tilts) > _TILT)
