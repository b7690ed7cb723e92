"""Reading and reducing neighbours' features.

`features` is `(batch, points, channels)` and `indices` is `(batch, queries, k)`. The reductions
visit one neighbour rank at a time, so no `(batch, queries, k, channels)` tensor is made and XLA
fuses each into a single pass.
"""

from collections.abc import Callable
from functools import reduce

from keras import ops

from pc_lnl.types import Tensor


def gather(features: Tensor, indices: Tensor) -> Tensor:
    """Returns `features[b, indices[b, ...]]`, for indices of any rank."""
    return ops.take(_table(features), _rows(features, indices), axis=0)


def gather_sum(features: Tensor, indices: Tensor) -> Tensor:
    """Sums each query's neighbours: `(batch, queries, channels)`."""
    table = _table(features)
    ranks = ops.unstack(_rows(features, indices), axis=-1)
    return reduce(ops.add, (ops.take(table, rows, axis=0) for rows in ranks))


def gather_max(features: Tensor, indices: Tensor) -> Tensor:
    """Takes the maximum of each query's neighbours: `(batch, queries, channels)`.

    Where neighbours tie, one of them receives the whole gradient.
    """
    ranks = ops.unstack(_rows(features, indices), axis=-1)
    channels = features.shape[-1]

    @ops.custom_gradient
    def maximum(table: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        best = reduce(ops.maximum, (ops.take(table, rows, axis=0) for rows in ranks))

        def scatter_to_winners(upstream: Tensor) -> Tensor:
            # Negated, or an optimiser merges these reads with the forward ones and stores all k.
            negated, target = -table, -best
            winners = ranks[0][..., None]
            for rows in ranks[1:]:
                wins = ops.equal(ops.take(negated, rows, axis=0), target)
                winners = ops.where(wins, rows[..., None], winners)
            cells = winners * channels + ops.arange(channels, dtype="int32")
            total = ops.segment_sum(
                ops.reshape(upstream, (-1,)),
                ops.reshape(cells, (-1,)),
                num_segments=ops.shape(table)[0] * channels,
            )
            return ops.reshape(total, (-1, channels))

        return best, scatter_to_winners

    return maximum(_table(features))


def in_degree(features: Tensor, indices: Tensor) -> Tensor:
    """Counts how often each point is a neighbour: `(batch, points, 1)`, float32."""
    batch, points, _ = ops.shape(features)
    rows = ops.reshape(_rows(features, indices), (-1,))
    counts = ops.segment_sum(ops.ones_like(rows, "float32"), rows, num_segments=batch * points)
    return ops.reshape(counts, (batch, points, 1))


def _table(features: Tensor) -> Tensor:
    """All the batch's points, a row each."""
    return ops.reshape(features, (-1, features.shape[-1]))


def _rows(features: Tensor, indices: Tensor) -> Tensor:
    """Turns indices within a cloud into rows of `_table(features)`."""
    batch, points, _ = ops.shape(features)
    first_rows = ops.arange(batch, dtype="int32") * points
    first_rows = ops.reshape(first_rows, (-1,) + (1,) * (len(indices.shape) - 1))
    return ops.cast(indices, "int32") + first_rows
