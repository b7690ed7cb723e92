"""Random changes to clouds, applied only in training.

Each takes and returns `(batch, points, 3 + attributes)`. With `normals=True`, channels 3 to 5 are
unit normals, which follow the surface. Other attributes pass through.
"""

import math
from typing import Any

import keras
from keras import ops

from pc_lnl.layers.base import GeometryLayer, register
from pc_lnl.types import Tensor


class _Augmentation(GeometryLayer):
    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.generator = keras.random.SeedGenerator(seed)

    def call(self, points: Tensor, training: bool = False) -> Tensor:
        if not training:
            return points
        changed = self.change(points)
        return ops.concatenate([changed, points[..., changed.shape[-1] :]], axis=-1)

    def compute_output_spec(self, points: Tensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor(points.shape, dtype=points.dtype)

    def change(self, points: Tensor) -> Tensor:
        """New values for the leading channels."""
        raise NotImplementedError

    def per_cloud(self, points: Tensor, size: int, low: float, high: float) -> Tensor:
        """Uniform draws of shape `(batch, 1, size)`."""
        shape = (ops.shape(points)[0], 1, size)
        return keras.random.uniform(shape, low, high, dtype=points.dtype, seed=self.generator)


@register
class RandomStretch(_Augmentation):
    """Scales each axis of each cloud by its own factor, uniform from `1 / limit` to `limit`."""

    def __init__(self, limit: float = 1.25, normals: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit, self.normals = limit, normals

    def change(self, points: Tensor) -> Tensor:
        factors = self.per_cloud(points, 3, 1 / self.limit, self.limit)
        parts = [points[..., :3] * factors]
        if self.normals:
            parts.append(ops.normalize(points[..., 3:6] / factors, axis=-1))
        return ops.concatenate(parts, axis=-1)


@register
class RandomTurn(_Augmentation):
    """Turns each cloud about Z to any heading."""

    def __init__(self, normals: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normals = normals

    def change(self, points: Tensor) -> Tensor:
        angles = self.per_cloud(points, 1, 0, 2 * math.pi)
        cos, sin = ops.cos(angles), ops.sin(angles)
        parts = []
        for start in (0, 3) if self.normals else (0,):
            x, y, z = ops.split(points[..., start : start + 3], 3, axis=-1)
            parts += [cos * x - sin * y, sin * x + cos * y, z]
        return ops.concatenate(parts, axis=-1)


@register
class RandomShift(_Augmentation):
    """Moves each cloud by up to `limit` along each axis."""

    def __init__(self, limit: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit = limit

    def change(self, points: Tensor) -> Tensor:
        return points[..., :3] + self.per_cloud(points, 3, -self.limit, self.limit)


@register
class RandomJitter(_Augmentation):
    """Adds Gaussian noise to every coordinate of every point."""

    def __init__(self, stddev: float = 0.01, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stddev = stddev

    def change(self, points: Tensor) -> Tensor:
        xyz = points[..., :3]
        return xyz + keras.random.normal(ops.shape(xyz), 0, self.stddev, xyz.dtype, self.generator)
