"""Neighbour search, always in float32 and without a gradient."""

import math
from functools import reduce

from keras import ops

from pc_lnl.ops.bits import index_mask, lowest_with_index
from pc_lnl.ops.substitution import substitutable
from pc_lnl.types import Tensor

_MAX_PAIRS = 2**21
"""How many distances per cloud the exact search holds at once."""

_FEW_CHANNELS = 4
"""Up to here, subtracting coordinates is as quick as a matrix product, and more exact."""

_FAR = 1e18
"""Where the points that fill up the last round lie."""


def knn(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """Finds each query's `k` nearest points, nearest first: `(batch, queries, k)`, int32.

    Ties go to the lower index. With fewer than `k` points, the list starts over.
    """
    points, queries = _constant(points), _constant(queries)
    batch, num_queries, channels = ops.shape(queries)
    num_points = ops.shape(points)[1]

    def search(chunk: Tensor) -> Tensor:
        found = min(k, num_points) if isinstance(num_points, int) else ops.minimum(k, num_points)
        _, indices = ops.top_k(_mask_far_points(_closeness(points, chunk), k), found)
        if isinstance(found, int) and found == k:
            return indices
        return ops.take(indices, _wrapped_range(k, found), axis=-1)

    num_chunks = _ceil_divide(num_queries, _MAX_PAIRS // num_points + 1)
    if isinstance(num_chunks, int) and num_chunks == 1:
        return search(queries)

    chunk_size = _ceil_divide(num_queries, num_chunks)
    padded = ops.take(queries, _wrapped_range(num_chunks * chunk_size, num_queries), axis=1)
    chunks = ops.reshape(padded, (batch, num_chunks, chunk_size, channels))
    indices = ops.swapaxes(ops.map(search, ops.swapaxes(chunks, 0, 1)), 0, 1)
    indices = ops.reshape(indices, (batch, num_chunks * chunk_size, k))[:, :num_queries]
    return ops.reshape(indices, (batch, num_queries, k))


def approximate_knn(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """As `knn` for a few channels, much quicker, but passing over under one neighbour in six.

    The points are split into about `3 * k` buckets. The search takes the nearest point of each
    bucket, then the `k` nearest of those.
    """
    points, queries = _constant(points), _constant(queries)
    num_points = ops.shape(points)[1]
    buckets = 2 ** math.ceil(math.log2(2.5 * k))
    rounds = _ceil_divide(num_points, buckets)
    slots = ops.reshape(ops.arange(rounds * buckets, dtype="int32"), (rounds, buckets, 1))
    bucketed = slots % num_points
    points = ops.where((slots < num_points)[..., None], ops.take(points, bucketed, axis=1), _FAR)
    distances, mask = _squared_distances(points, queries[:, None, None]), index_mask(num_points)
    candidates = lowest_with_index(distances, bucketed, mask)
    nearest, _ = ops.top_k(-ops.swapaxes(candidates, 1, 2), k)
    return ops.bitwise_and(-nearest, mask)


def _mask_far_points(closeness: Tensor, k: int) -> Tensor:
    """Masks the scores that cannot be among the `k` highest, which halves the time of `top_k`.

    With the points split into buckets, `k` points reach the `k`-th highest bucket maximum.
    """
    buckets, (batch, queries, points) = 8 * math.ceil(k / 5), ops.shape(closeness)
    if isinstance(points, int) and points < 4 * buckets:
        return closeness
    rounds = points // buckets
    bucketed = ops.reshape(closeness[..., : rounds * buckets], (batch, queries, rounds, buckets))
    bound = ops.top_k(ops.max(bucketed, axis=2), k)[0][..., -1:]
    # A compiler may work the scores out twice, and round them differently.
    return level_below(closeness, bound - 1e-5 * ops.abs(bound))


@substitutable
def level_below(scores: Tensor, bound: Tensor) -> Tensor:
    """Gives the scores below `bound` one and the same value, which is below it too."""
    return ops.where(scores < bound, -math.inf, scores)


def _closeness(points: Tensor, queries: Tensor) -> Tensor:
    """A `(batch, queries, points)` score that falls as the distance grows."""
    if points.shape[-1] <= _FEW_CHANNELS:
        return -_squared_distances(points[:, None], queries[:, :, None])
    # Far from the origin the product form would cancel away its digits.
    middle = (ops.max(points, axis=1, keepdims=True) + ops.min(points, axis=1, keepdims=True)) / 2
    points, queries = points - middle, queries - middle
    products = ops.matmul(queries, ops.swapaxes(points, 1, 2))
    return products - ops.sum(ops.square(points), axis=-1)[:, None] / 2


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    pairs = zip(ops.unstack(a, axis=-1), ops.unstack(b, axis=-1), strict=True)
    return reduce(ops.add, (ops.square(x - y) for x, y in pairs))


def _constant(x: Tensor) -> Tensor:
    return ops.stop_gradient(ops.cast(x, "float32"))


def _wrapped_range(count: Tensor, period: Tensor) -> Tensor:
    return ops.arange(count, dtype="int32") % period


def _ceil_divide(a: Tensor, b: Tensor) -> Tensor:
    return (a + b - 1) // b
