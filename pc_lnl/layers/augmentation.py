"""Random changes to a cloud's pose and proportions, applied only in training.

Each takes and returns `(batch, points, 3 + attributes)`. With `normals=True`, channels 3 to 5 are
unit normals, which follow the surface. Other attributes pass through.
"""

import math
from typing import Any

import keras
from keras import ops

from pc_lnl.distribute.replicas import ReplicaSeeds
from pc_lnl.layers.base import GeometryLayer, register
from pc_lnl.ops import computed_once, rotate_about_z, transform
from pc_lnl.types import Tensor


class Augmentation(GeometryLayer):
    """A random change, with draws of its own on each replica."""

    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.generator = ReplicaSeeds(seed)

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

    def per_cloud(self, points: Tensor, size: int, low: float = 0, high: float = 1) -> Tensor:
        """Uniform draws of shape `(batch, 1, size)`."""
        shape = (ops.shape(points)[0], 1, size)
        return keras.random.uniform(shape, low, high, dtype=points.dtype, seed=self.generator)

    def per_point(self, points: Tensor) -> Tensor:
        """Uniform draws from 0 to 1, of shape `(batch, points, 1)`, independent within a cloud."""
        # Draws are slow under XLA, so the clouds share theirs, each shifted by its own amount.
        shape = (1, ops.shape(points)[1], 1)
        shared = keras.random.uniform(shape, dtype=points.dtype, seed=self.generator)
        return (computed_once(shared) + computed_once(self.per_cloud(points, 1))) % 1


@register
class RandomStretch(Augmentation):
    """Scales each axis of each cloud by its own factor, uniform from `1 / limit` to `limit`."""

    def __init__(self, limit: float = 1.25, normals: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit, self.normals = limit, normals

    def change(self, points: Tensor) -> Tensor:
        return _scale(points, self.per_cloud(points, 3, 1 / self.limit, self.limit), self.normals)


@register
class RandomMirror(Augmentation):
    """Reverses X in half of the clouds."""

    def __init__(self, normals: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normals = normals

    def change(self, points: Tensor) -> Tensor:
        signs = ops.where(self.per_cloud(points, 3) < ops.array([0.5, 0, 0]), -1.0, 1.0)
        return _scale(points, signs, self.normals)


@register
class RandomShear(Augmentation):
    """Adds to each coordinate up to `limit` times each other one. Most clouds get far less."""

    def __init__(self, limit: float = 0.3, normals: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit, self.normals = limit, normals

    def change(self, points: Tensor) -> Tensor:
        strength = self.limit * self.per_cloud(points, 1) ** 3
        slopes = ops.reshape(strength * self.per_cloud(points, 9, -1, 1), (-1, 3, 3))
        matrices = ops.eye(3) + slopes * (1 - ops.eye(3))
        parts = [ops.matmul(points[..., :3], matrices)]
        if self.normals:
            cofactors = ops.cross(ops.roll(matrices, -1, axis=1), ops.roll(matrices, 1, axis=1))
            parts.append(ops.normalize(ops.matmul(points[..., 3:6], cofactors), axis=-1))
        return ops.concatenate(parts, axis=-1)


@register
class RandomRelief(Augmentation):
    """Sets a scene on hills, with slopes of up to `limit`. Most scenes get far less.

    Only heights change, so walls and trees stay upright. The hills are two waves, each 60 to 1,000
    units long.
    """

    def __init__(self, limit: float = 0.5, normals: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit, self.normals = limit, normals

    def change(self, points: Tensor) -> Tensor:
        x, y, z = ops.split(points[..., :3], 3, axis=-1)
        shares = ops.normalize(self.per_cloud(points, 2), order=1)
        slopes = self.limit * self.per_cloud(points, 1) ** 2 * shares
        headings, phases = (self.per_cloud(points, 2, 0, 2 * math.pi) for _ in range(2))
        rates = 2 * math.pi / 60 * 0.06 ** self.per_cloud(points, 2)
        east, north = ops.cos(headings), ops.sin(headings)
        angles = (x * east + y * north) * rates + phases
        parts = [x, y, z + ops.sum(slopes / rates * ops.sin(angles), axis=-1, keepdims=True)]
        if self.normals:
            rises = [ops.sum(slopes * ops.cos(angles) * way, axis=-1) for way in (east, north)]
            lean = ops.stack([*rises, ops.zeros_like(rises[0])], axis=-1) * points[..., 5:6]
            parts.append(ops.normalize(points[..., 3:6] - lean, axis=-1))
        return ops.concatenate(parts, axis=-1)


@register
class RandomTurn(Augmentation):
    """Turns a share `rate` of the clouds about Z, to any heading."""

    def __init__(self, rate: float = 1.0, normals: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate, self.normals = rate, normals

    def change(self, points: Tensor) -> Tensor:
        angles = self.per_cloud(points, 1, 0, 2 * math.pi)
        chosen = self.per_cloud(points, 1) < self.rate
        return rotate_about_z(points, ops.where(chosen, angles, 0.0), self.normals)


@register
class RandomRotation(Augmentation):
    """Rotates each cloud about the origin, with every orientation as likely as any other."""

    def __init__(self, normals: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normals = normals

    def change(self, points: Tensor) -> Tensor:
        shape = (ops.shape(points)[0], 2, 3)
        draws = keras.random.normal(shape, dtype=points.dtype, seed=self.generator)
        first, second = ops.unstack(computed_once(draws), axis=1)
        x, z = ops.normalize(first), ops.normalize(ops.cross(first, second))
        return transform(points, ops.stack([x, ops.cross(z, x), z], axis=1), self.normals)


@register
class RandomShift(Augmentation):
    """Moves each cloud by up to `limit` along each axis."""

    def __init__(self, limit: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit = limit

    def change(self, points: Tensor) -> Tensor:
        return points[..., :3] + self.per_cloud(points, 3, -self.limit, self.limit)


@register
class RandomJitter(Augmentation):
    """Adds Gaussian noise to every coordinate of every point."""

    def __init__(self, stddev: float = 0.01, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stddev = stddev

    def change(self, points: Tensor) -> Tensor:
        xyz = points[..., :3]
        return xyz + keras.random.normal(ops.shape(xyz), 0, self.stddev, xyz.dtype, self.generator)


def _scale(points: Tensor, factors: Tensor, normals: bool) -> Tensor:
    parts = [points[..., :3] * factors]
    if normals:
        parts.append(ops.normalize(points[..., 3:6] / factors, axis=-1))
    return ops.concatenate(parts, axis=-1)
