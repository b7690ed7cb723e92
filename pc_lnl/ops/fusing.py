"""Steers how XLA fuses ops."""

from collections.abc import Callable

from keras import ops

from pc_lnl.ops.substitution import substitutable
from pc_lnl.types import Tensor


@substitutable
@ops.custom_gradient
def computed_once(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Returns `x`, which XLA then works out in one pass and stores.

    XLA repeats cheap ops in each of their readers, and so stores all the gathers that they start
    from. It never repeats a division.
    """
    return x / ops.cast(ops.where(ops.isnan(x), 2, 1), x.dtype), lambda upstream: upstream
