"""The one function that turns a raw cloud into a network's input, in stock TensorFlow ops.

Once the points are snapped to cells, every choice is made on integers, by rules that ignore the
points' order. So the result depends on the shape alone: not on order, repeats, origin or units.
"""

import math

import tensorflow as tf

from pc_lnl.config import Preparation, Scales
from pc_lnl.preparation.attributes import standard_attributes
from pc_lnl.preparation.checks import checked
from pc_lnl.preparation.strays import REACH, bulk, without_strays

_BITS = 11
_CELLS = 2**_BITS
"""Along the longest side of the bounding box, and per unit in the result."""

_HASHES = _CELLS**3
_GOLDEN = (math.sqrt(5) - 1) / 2
_PARTNERS = 6
"""Toward how many of its nearest points a sparse cloud's point is interpolated."""


def prepare(
    cloud: tf.Tensor,
    settings: Preparation,
    at_most: int | None = None,
    scales: Scales | None = None,
) -> tf.Tensor:
    """Picks or interpolates a fixed number of points, in the unit sphere.

    Args:
        cloud: `(n, settings.raw_channels)` float64, Z up. Rows with a non-finite coordinate are
            dropped, and so are strays far from the shape.
        settings: the point count and attributes.
        at_most: keep up to this many points of a dense cloud, for training to draw from.
        scales: those of a model's training data, which settle the depth of dark colours.

    Returns:
        `(settings.num_points, settings.channels)` float32, sorted; with `at_most`, maybe longer.
    """
    count = at_most or settings.num_points
    chosen, attributes, cell_size = _choose(_finite_rows(cloud), count)
    rows = _fill(tf.concat([tf.cast(chosen, tf.float64), attributes], axis=1), settings.num_points)

    centred = rows[:, :3] - tf.reduce_mean(rows[:, :3], axis=0)
    radius = tf.sqrt(tf.reduce_max(tf.reduce_sum(tf.square(centred), axis=1)))
    # On this grid float32 distances are exact, so every runtime finds the same neighbours.
    grid = tf.round(centred * (_CELLS / radius))
    parts = [grid / _CELLS, *standard_attributes(rows[:, 3:], settings, scales or Scales())]
    if settings.real_size:
        parts.append(tf.zeros_like(grid[:, :1]) + tf.math.log(radius * cell_size))
    order = tf.argsort(_pack(tf.cast(grid, tf.int64) + _CELLS, 4 * _CELLS), stable=True)
    prepared = tf.gather(tf.cast(tf.concat(parts, axis=1), tf.float32), order)
    return tf.ensure_shape(prepared, (None if at_most else settings.num_points, settings.channels))


def subsample(pool: tf.Tensor, count: int, seed: tf.Tensor) -> tf.Tensor:
    """`count` random rows of a prepared cloud that has so many or more."""

    def some() -> tf.Tensor:
        rows = tf.random.experimental.stateless_shuffle(tf.range(tf.shape(pool)[0]), seed)
        return tf.gather(pool, rows[:count])

    cloud = tf.cond(tf.shape(pool)[0] > count, some, lambda: pool)
    return tf.ensure_shape(cloud, (count, pool.shape[1]))


def _finite_rows(cloud: tf.Tensor) -> tf.Tensor:
    def finite_rows() -> tf.Tensor:
        x, y, z = map(tf.math.is_finite, tf.unstack(_positions(cloud), 3, axis=1))
        return tf.gather(cloud, _where(x & y & z))

    # Only finite values have a finite sum, which is the quickest test.
    all_finite = tf.math.is_finite(tf.reduce_sum(_positions(cloud)))
    return tf.cond(all_finite, lambda: cloud, finite_rows)


def _positions(cloud: tf.Tensor) -> tf.Tensor:
    """ONNX Runtime would copy even a slice that leaves nothing out."""
    return cloud if cloud.shape[1] == 3 else cloud[:, :3]


def _choose(cloud: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Up to `count` distinct cells of the shape without its strays, their attributes and size."""

    def sample(cloud: tf.Tensor) -> tuple[tf.Tensor, ...]:
        keys, box, cell_size = _snap(cloud)
        rows = _lowest_hashes(keys, count)
        return tf.gather(cloud, rows), tf.gather(keys, rows), cell_size, box

    first = sample(cloud)
    middle, radius = bulk(first[0][:, :3])
    corner = tf.reduce_max(tf.abs(first[-1] - middle), axis=0)
    rows, keys, cell_size, _ = tf.cond(
        tf.norm(corner) <= REACH * radius,
        lambda: first,
        lambda: sample(without_strays(cloud, middle, radius)),
    )
    return *_distinct(keys, rows[:, 3:], count), cell_size


def _snap(cloud: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Each point's cell, packed in one integer; the bounding box; and a cell's size."""
    xyz = tf.unstack(_positions(cloud), 3, axis=1)
    lows, highs = [tf.reduce_min(x) for x in xyz], [tf.reduce_max(x) for x in xyz]
    box = tf.stack([lows, highs])
    extent = tf.reduce_max(box[1] - box[0])
    reason = "a cloud has no usable points: it needs two or more that are finite and distinct"
    cell_size = checked(extent, {reason: (extent > 0) & tf.math.is_finite(extent)}) / (_CELLS - 1)
    keys = tf.constant(0, tf.int64)
    for x, low in zip(xyz, lows, strict=True):
        # An irrational offset keeps round coordinates off the cells' borders.
        keys = keys * _CELLS + tf.cast((x - low) / cell_size + _GOLDEN, tf.int64)
    return keys, box, cell_size


def _lowest_hashes(keys: tf.Tensor, count: int) -> tf.Tensor:
    """The rows whose cells hash below a limit that leaves `count` distinct ones, if there are."""
    hashes = _hash(keys)
    # Removing repeats is the slow step, so it is done only below the limit.
    (limit,) = tf.while_loop(
        lambda limit: tf.cond(
            limit < _HASHES,
            lambda: tf.size(tf.unique(tf.gather(hashes, _where(hashes < limit)))[0]) < count,
            lambda: tf.constant(False),
        ),
        lambda limit: (limit * 8,),
        (_HASHES // tf.size(keys, tf.int64) * 4 * count,),
    )
    return _where(hashes < limit)


def _distinct(keys: tf.Tensor, attributes: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Up to `count` distinct cells with the lowest hashes, lowest first, and their attributes."""
    distinct, slots = tf.unique(keys)
    size = tf.size(distinct)
    lowest = tf.math.top_k(-_hash(distinct), tf.minimum(count, size)).indices
    keys = tf.gather(distinct, lowest)
    cells = tf.stack([keys // _CELLS**2, keys // _CELLS % _CELLS, keys % _CELLS], axis=1)
    known = tf.where(tf.math.is_finite(attributes), attributes, 0)
    return cells, tf.gather(_one_per_slot(known, slots, size), lowest)


def _where(condition: tf.Tensor) -> tf.Tensor:
    return tf.where(condition)[:, 0]


def _one_per_slot(attributes: tf.Tensor, slots: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Of the rows that share a cell, keeps one whole, chosen by its values."""
    width = attributes.shape[1]
    if width == 0:
        return tf.zeros((size, 0), attributes.dtype)
    scores = tf.add_n([attributes[:, i] * _GOLDEN ** (i / 3) for i in range(width)])
    best = tf.equal(scores, tf.gather(tf.math.unsorted_segment_max(scores, slots, size), slots))
    return tf.math.unsorted_segment_max(attributes, tf.where(best, slots, -1), size)


def _fill(rows: tf.Tensor, count: int) -> tf.Tensor:
    """Brings a sparse cloud up to `count` points, with new ones on the way to near neighbours."""
    size = tf.shape(rows)[0]

    def interpolate() -> tf.Tensor:
        missing = count - size
        xyz = tf.cast(rows[:, :3], tf.float32) - _CELLS / 2
        # Whole numbers below 2 ** 24, so the product is exact.
        closeness = 2 * tf.matmul(xyz[:missing], xyz, transpose_b=True)
        closeness -= tf.reduce_sum(tf.square(xyz), axis=1)
        partners = tf.minimum(_PARTNERS, size - 1)
        nearest = tf.math.top_k(closeness, partners + 1).indices[:, 1:]
        new = tf.range(missing)
        own, rounds = new % size, new // size
        others = tf.gather_nd(nearest, tf.stack([own, (own + rounds) % partners], axis=1))
        # Less than half the way, so that two neighbours never meet.
        steps = 0.1 + 0.4 * (tf.cast(new + rounds, tf.float64) * _GOLDEN % 1)
        starts = tf.gather(rows, own)
        added = starts + steps[:, None] * (tf.gather(rows, others) - starts)
        return tf.concat([rows, added], axis=0)

    return tf.cond(size < count, interpolate, lambda: rows)


def _hash(keys: tf.Tensor) -> tf.Tensor:
    """Shuffles the numbers below `_HASHES`, one to one, without overflowing an int64."""
    for multiplier in (0x2C1B3C6D, 0x297A2D39):
        keys = tf.bitwise.bitwise_xor(keys, tf.bitwise.right_shift(keys, 16))
        keys = tf.bitwise.bitwise_and((keys + 1) * multiplier, _HASHES - 1)
    return keys


def _pack(cells: tf.Tensor, base: int) -> tf.Tensor:
    return (cells[:, 0] * base + cells[:, 1]) * base + cells[:, 2]
