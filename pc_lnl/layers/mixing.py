"""An augmentation that changes labels as well as clouds."""

from typing import Any

import keras
from keras import ops

from pc_lnl.distribute.replicas import ReplicaSeeds
from pc_lnl.layers.base import GeometryLayer, register
from pc_lnl.ops import gather
from pc_lnl.types import Tensor


@register
class RandomMix(GeometryLayer):
    """Cuts 10 to 50 % off a cloud by a plane, and puts the same end of another cloud in its place.

    The other is the cloud before it in the batch. Train on a label that is mixed to match:

        target = (1 - share) * label + share * roll(label, 1)

    Args:
        rate: the share of the clouds that are mixed, only in training.

    Call arguments:
        points: `(batch, points, 3 + attributes)`.

    Returns:
        A tuple of the clouds, and the `(batch, 1)` share of each that came from the other.
    """

    def __init__(self, rate: float = 0.5, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate
        self.generator = ReplicaSeeds(seed)

    def call(self, points: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        if not training:
            return points, ops.zeros_like(points[:, 0, :1])
        batch, size, _ = ops.shape(points)
        # The batch shares one direction, so that each cloud is sorted once.
        direction = keras.random.normal((3,), dtype=points.dtype, seed=self.generator)
        points = gather(points, ops.argsort(ops.sum(points[..., :3] * direction, axis=-1), axis=1))
        draws = keras.random.uniform((2, batch, 1), dtype=points.dtype, seed=self.generator)
        shares = ops.where(draws[0] < self.rate, 0.1 + 0.4 * draws[1], 0)
        taken = ops.arange(size, dtype=points.dtype) < shares * ops.cast(size, points.dtype)
        mixed = ops.where(taken[..., None], ops.roll(points, 1, axis=0), points)
        return mixed, ops.mean(ops.cast(taken, points.dtype), axis=1, keepdims=True)

    def compute_output_spec(self, points: Tensor, training: bool = False) -> tuple[Any, Any]:
        shapes = points.shape, (points.shape[0], 1)
        return tuple(keras.KerasTensor(shape, points.dtype) for shape in shapes)
