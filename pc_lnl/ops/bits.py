"""Floats that carry an index in their lowest bits, so that a minimum or maximum finds both."""

from keras import ops

from pc_lnl.ops.substitution import substitutable
from pc_lnl.types import Tensor


def index_mask(count: Tensor) -> Tensor:
    """The lowest bits, as many as the numbers below `count` need, all set."""
    if isinstance(count, int):
        return (1 << (count - 1).bit_length()) - 1
    powers = ops.array([1 << bit for bit in range(31)], "int32")
    return ops.sum(ops.where(powers < count, powers, 0))


@substitutable
def lowest_with_index(values: Tensor, indices: Tensor, mask: Tensor) -> Tensor:
    """The minimum over axis 1 of float32 bits that have `indices` in place of those in `mask`."""
    return ops.min(ops.bitwise_and(bit_cast(values, "int32"), ~mask) + indices, axis=1)


def bit_cast(x: Tensor, dtype: str) -> Tensor:
    """Reads 32 bits as another type. Floats that are not negative order as their bits do."""
    # `view` needs a last axis of fixed size.
    return ops.view(x, dtype) if x.shape[-1] else ops.view(x[..., None], dtype)[..., 0]
