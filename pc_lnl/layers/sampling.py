"""Thinning a cloud."""

from typing import Any

import keras

from pc_lnl.layers.base import GeometryLayer, positive, register
from pc_lnl.ops import farthest_points, gather
from pc_lnl.types import Tensor


@register
class FarthestPoints(GeometryLayer):
    """Keeps `count` evenly spread points. Any leading part of the result is evenly spread too.

    Call arguments:
        points: `(batch, points, 3 + attributes)`.

    Returns:
        `(batch, count, 3 + attributes)`. With fewer points than that, they repeat.
    """

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = positive("count", count)

    def call(self, points: Tensor) -> Tensor:
        return gather(points, farthest_points(points[..., :3], self.count))

    def compute_output_spec(self, points: Tensor) -> keras.KerasTensor:
        batch, _, channels = points.shape
        return keras.KerasTensor((batch, self.count, channels), dtype=points.dtype)
