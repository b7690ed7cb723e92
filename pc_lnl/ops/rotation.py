"""Rotating clouds about Z."""

from keras import ops

from pc_lnl.ops.fusing import computed_once
from pc_lnl.types import Tensor


def rotate_about_z(points: Tensor, angles: Tensor, normals: bool = False) -> Tensor:
    """Rotates `(batch, points, 3 + attributes)` anticlockwise by `(batch, 1, 1)` angles.

    With `normals`, channels 3 to 5 rotate too.
    """
    cos, sin = computed_once(ops.cos(angles)), computed_once(ops.sin(angles))
    parts, end = [], 6 if normals else 3
    for start in range(0, end, 3):
        x, y, z = ops.split(points[..., start : start + 3], 3, axis=-1)
        parts += [cos * x - sin * y, sin * x + cos * y, z]
    return ops.concatenate([*parts, points[..., end:]], axis=-1)


def transform(points: Tensor, rotations: Tensor, normals: bool = False) -> Tensor:
    """Multiplies the rows of `(batch, points, 3 + attributes)` by `(batch, 3, 3)` rotations.

    With `normals`, channels 3 to 5 rotate too.
    """
    end = 6 if normals else 3
    parts = [ops.matmul(points[..., start : start + 3], rotations) for start in range(0, end, 3)]
    return ops.concatenate([*parts, points[..., end:]], axis=-1)
