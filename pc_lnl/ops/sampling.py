"""Farthest-point sampling."""

from collections.abc import Callable

from keras import ops

from pc_lnl.ops.bits import bit_cast
from pc_lnl.ops.gather import first_rows
from pc_lnl.ops.substitution import substitutable
from pc_lnl.types import Tensor

_PICKS_PER_STEP = 8
"""Without XLA a step of the loop costs more than a pick does."""


def farthest_points(points: Tensor, count: int) -> Tensor:
    """Picks points of `(batch, points, 3)`, each the farthest from those before it.

    The first is the farthest from the origin, so the given order decides only exact ties. With
    fewer than `count` points, the list starts over. Returns `(batch, count)` int32 indices.
    """
    points = ops.stop_gradient(ops.cast(points, "float32"))
    num_points = ops.shape(points)[1]
    distances_to = distances_in(points)

    def step(_: Tensor, state: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        gaps, pick, picks = state
        new = []
        for _ in range(_PICKS_PER_STEP):
            new.append(pick)
            gaps = ops.minimum(gaps, distances_to(pick))
            pick = farthest(gaps)
        return gaps, pick, ops.concatenate([picks[_PICKS_PER_STEP:], ops.stack(new)])

    steps = -(-count // _PICKS_PER_STEP)
    first = ops.argmax(ops.sum(ops.square(points), axis=-1), axis=1)
    picks = ops.tile(first[None], (steps * _PICKS_PER_STEP, 1))
    picks = ops.fori_loop(0, steps, step, (distances_to(first), first, picks))[2]
    return ops.take(ops.transpose(picks), ops.arange(count, dtype="int32") % num_points, axis=1)


@substitutable
def distances_in(points: Tensor) -> Callable[[Tensor], Tensor]:
    """A function from one point of each cloud to values that order as the distances to it do."""
    axes = ops.swapaxes(points, 1, 2)[..., None]
    table = ops.reshape(points, (-1, 3, 1, 1))
    starts = first_rows(points)

    def distances_to(indices: Tensor) -> Tensor:
        picked = ops.take(table, starts + indices, axis=0)
        x, y, z = ops.unstack(ops.square(axes - picked), axis=1)
        return bit_cast(x + y + z, "int32")  # integers need fewer ops

    return distances_to


@substitutable
def farthest(gaps: Tensor) -> Tensor:
    """The first point of each cloud with the highest of those values."""
    return ops.argmax(ops.squeeze(gaps, axis=2), axis=1)
