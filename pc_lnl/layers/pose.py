"""One orientation and one size for every shape."""

import math
from typing import Any

import keras
from keras import ops

from pc_lnl.layers.base import GeometryLayer, register
from pc_lnl.ops import eigh_3x3, gather, rotate_about_z, structure_tensor, transform
from pc_lnl.types import Tensor

_TINY = 1e-9


@register
class StandardPose(GeometryLayer):
    """Rotates and scales each cloud so that the result depends on neither its heading nor its size.

    The cloud is squared to the axes by its walls and edges, and then faces the way that it leans
    or is longest. Its mean distance from its centre becomes 1/2, which a few strays hardly move.

    Args:
        normals: whether channels 3 to 5 are normals, which rotate with the points.
        front: whether to choose the way that it faces. Otherwise it rotates by 45° at most, and
            a shape that comes square keeps its heading.
        rotate: whether to rotate at all, or only to scale.

    Call arguments:
        points: `(batch, points, 3 + attributes)`, Z up.
        patches: `(batch, queries, k)` indices of small neighbourhoods all over the shape, each
            starting with its centre.

    Returns:
        A tuple of the points, and the `(batch, 1, 1)` factor by which they were scaled.
    """

    def __init__(
        self, normals: bool = False, front: bool = True, rotate: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.normals, self.front, self.rotate = normals, front, rotate

    def call(self, points: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
        xyz, factor = _centred(points)
        if self.rotate:
            angle = _square_angle(xyz * factor, patches)
            if self.front:
                angle = angle + _front_angle(rotate_about_z(xyz * factor, -angle))
            points = rotate_about_z(points, -angle, self.normals)
        return ops.concatenate([points[..., :3] * factor, points[..., 3:]], axis=-1), factor

    def compute_output_spec(self, points: Tensor, patches: Tensor) -> tuple[keras.KerasTensor, ...]:
        return tuple(
            keras.KerasTensor(shape, points.dtype)
            for shape in (points.shape, (points.shape[0], 1, 1))
        )


@register
class PrincipalPose(GeometryLayer):
    """Rotates each cloud so that the result does not depend on which way up it came.

    Its principal axes go along X, Y and Z, longest first, each pointing to the shape's longer tail.
    The cloud is then squared to the axes by its walls and edges. It is never mirrored.

    Args:
        normals: whether channels 3 to 5 are normals, which rotate with the points.

    Call arguments:
        points, patches: as for `StandardPose`.
    """

    def __init__(self, normals: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normals = normals

    def call(self, points: Tensor, patches: Tensor) -> Tensor:
        xyz = ops.multiply(*_centred(points))
        axes = _principal_axes(xyz)
        # Each axis is Z in turn, twice over.
        for _ in range(6):
            angle = _square_angle(ops.matmul(xyz, axes), patches)
            axes = ops.roll(rotate_about_z(axes, -angle), 1, axis=-1)
        return transform(points, axes, self.normals)

    def compute_output_spec(self, points: Tensor, patches: Tensor) -> keras.KerasTensor:
        return keras.KerasTensor(points.shape, points.dtype)


def _centred(points: Tensor) -> tuple[Tensor, Tensor]:
    """The positions around their mean, and the factor that gives them the standard size."""
    xyz = ops.stop_gradient(points[..., :3])
    xyz = xyz - ops.mean(xyz, axis=1, keepdims=True)
    size = ops.mean(ops.sqrt(ops.sum(ops.square(xyz), axis=-1, keepdims=True)), 1, True)
    return xyz, 0.5 / (size + _TINY)


def _principal_axes(xyz: Tensor) -> Tensor:
    """The columns of a rotation matrix. The least skewed axis gives way, to keep it one."""
    _, axes = eigh_3x3(structure_tensor(xyz))
    along = ops.matmul(xyz, axes)
    skews = ops.mean(along * along * along, axis=1, keepdims=True)
    axes = ops.where(skews < 0, -axes, axes)
    x, y, z = ops.split(ops.swapaxes(axes, 1, 2), 3, axis=1)
    mirrored = ops.sum(ops.cross(x, y) * z, axis=-1, keepdims=True) < 0
    least = ops.one_hot(ops.argmin(ops.abs(skews), axis=-1), 3) > 0
    return ops.where(ops.logical_and(mirrored, least), -axes, axes)


def _square_angle(xyz: Tensor, patches: Tensor) -> Tensor:
    """The heading, up to a quarter turn, along which most patches run when seen from above.

    Directions a quarter turn apart agree once their angles are multiplied by four. The whole
    shape's long axis has a small vote too, which decides for shapes without walls.
    """
    x, y = ops.unstack(gather(xyz[..., :2], patches), axis=-1)
    cos, sin = _elongation(x, y, axis=2)
    weights = cos * cos + sin * sin
    long_cos, long_sin = _elongation(xyz[..., :1], xyz[..., 1:2], axis=1)

    def vote(local: Tensor, whole: Tensor) -> Tensor:
        return ops.mean(weights * local, axis=1, keepdims=True) + 0.1 * whole

    real = vote(cos * cos - sin * sin, long_cos * long_cos - long_sin * long_sin)
    imaginary = vote(2 * cos * sin, 2 * long_cos * long_sin)
    return ops.arctan2(imaginary, real + _TINY) / 4


def _front_angle(xyz: Tensor) -> Tensor:
    """The quarter turns after which a squared shape leans most toward +X and is long in Y."""
    x, y, z = ops.split(xyz, 3, axis=-1)
    lever = 4 * (z + 2 * z * z)
    lean_x, lean_y = (ops.mean(axis * lever, axis=1, keepdims=True) for axis in (x, y))
    long_in_x = 0.1 * _elongation(x, y, axis=1)[0]
    scores = [lean_x - long_in_x, lean_y + long_in_x, -lean_x - long_in_x, -lean_y + long_in_x]
    return ops.cast(ops.argmax(ops.stack(scores), axis=0), xyz.dtype) * (math.pi / 2)


def _elongation(x: Tensor, y: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Cosine and sine of twice the long axis's angle, shrinking to zero for a round spread."""
    x, y = (values - ops.mean(values, axis, keepdims=True) for values in (x, y))
    xx, yy, xy = (ops.mean(product, axis, keepdims=True) for product in (x * x, y * y, x * y))
    spread = xx + yy + 1e-6
    return (xx - yy) / spread, 2 * xy / spread
