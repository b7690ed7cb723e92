"""The shape of a neighbourhood: its 3 x 3 structure tensor, decomposed in closed form.

Vectors are triples of tensors here, so every step is element-wise over the whole batch.
"""

import math
from collections.abc import Sequence

from keras import ops

from pc_lnl.types import Tensor

Vector = Sequence[Tensor]

_TINY = 1e-20


def structure_tensor(offsets: Tensor) -> Tensor:
    """Sums the outer products of `(..., k, 3)` offsets: `(..., 3, 3)`, float32."""
    axes = ops.unstack(ops.cast(offsets, "float32"), axis=-1)
    sums = {(i, j): ops.sum(axes[i] * axes[j], axis=-1) for i in range(3) for j in range(i, 3)}
    return _matrix([[sums[min(i, j), max(i, j)] for j in range(3)] for i in range(3)])


def eigh_3x3(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Decomposes symmetric `(..., 3, 3)` matrices, in float32 and without a gradient.

    The eigenvalue that lies farthest from the other two is well conditioned, so its vector is
    found first. One plane rotation then separates the others, even where they coincide.

    Returns:
        Eigenvalues `(..., 3)`, descending, and orthonormal eigenvectors `(..., 3, 3)` as columns,
        each with its largest component positive.
    """
    matrices = ops.stop_gradient(ops.cast(matrices, "float32"))
    rows = [ops.unstack(row, axis=-1) for row in ops.unstack(matrices, axis=-2)]

    # Shift to zero trace and scale to unit size; neither changes the eigenvectors.
    mean = (rows[0][0] + rows[1][1] + rows[2][2]) / 3
    rows = _shift(rows, mean)
    size = sum(ops.abs(entry) for row in rows for entry in row) + _TINY
    rows = [[entry / size for entry in row] for row in rows]

    lone = _lone_eigenvector(rows)
    lone_value = _dot(lone, _apply(rows, lone))
    u, v = _complement(lone)
    turned_v = _apply(rows, v)
    uu, uv, vv = _dot(u, _apply(rows, u)), _dot(u, turned_v), _dot(v, turned_v)
    half_gap = (uu - vv) / 2
    angle = ops.arctan2(uv, ops.where(ops.equal(half_gap, 0), _TINY, half_gap)) / 2
    cos, sin = ops.cos(angle), ops.sin(angle)
    radius = ops.sqrt(half_gap * half_gap + uv * uv)
    upper = [(uu + vv) / 2 + radius, *(cos * a + sin * b for a, b in zip(u, v, strict=True))]
    lower = [(uu + vv) / 2 - radius, *(cos * b - sin * a for a, b in zip(u, v, strict=True))]

    # Each of these is an eigenvalue followed by its vector.
    first, second = _descending([lone_value, *lone], upper)
    second, third = _descending(second, lower)
    values = ops.stack([pair[0] * size + mean for pair in (first, second, third)], axis=-1)
    vectors = _matrix([_positive(pair[1:]) for pair in (first, second, third)])
    return values, ops.swapaxes(vectors, -1, -2)


def _lone_eigenvector(rows: Sequence[Vector]) -> Vector:
    """The eigenvector of a traceless matrix's eigenvalue of largest magnitude."""
    spread = ops.sqrt(sum(_dot(row, row) for row in rows) / 6)
    determinant = _dot(rows[0], _cross(rows[1], rows[2]))
    cosine = ops.clip(determinant / (2 * spread * spread * spread + _TINY), -1, 1)
    angle = ops.arccos(cosine) / 3
    value = 2 * spread * ops.cos(ops.where(cosine < 0, angle + 2 * math.pi / 3, angle))

    # The vector is normal to the rows of (matrix - value): take the longest cross product.
    a, b, c = _shift(rows, value)
    best: Vector = [ops.full_like(value, 1e-10), ops.zeros_like(value), ops.zeros_like(value)]
    for normal in (_cross(a, b), _cross(b, c), _cross(c, a)):
        best = _select(_dot(normal, normal) > _dot(best, best), normal, best)
    return _unit(best)


def _complement(n: Vector) -> tuple[Vector, Vector]:
    """Two unit vectors that complete a unit vector to an orthonormal basis."""
    x, y, z = n
    zero = ops.zeros_like(x)
    u = _unit(_select(ops.abs(x) > ops.abs(y), [-z, zero, x], [zero, z, -y]))
    return u, _cross(n, u)


def _descending(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    in_order = a[0] >= b[0]
    return _select(in_order, a, b), _select(in_order, b, a)


def _positive(vector: Vector) -> Vector:
    x, y, z = vector
    highest, lowest = ops.maximum(ops.maximum(x, y), z), ops.minimum(ops.minimum(x, y), z)
    return _select(highest >= -lowest, vector, [-x, -y, -z])


def _shift(rows: Sequence[Vector], amount: Tensor) -> list[Vector]:
    return [[x - amount if i == j else x for j, x in enumerate(row)] for i, row in enumerate(rows)]


def _select(condition: Tensor, a: Vector, b: Vector) -> Vector:
    return [ops.where(condition, x, y) for x, y in zip(a, b, strict=True)]


def _apply(rows: Sequence[Vector], vector: Vector) -> Vector:
    return [_dot(row, vector) for row in rows]


def _unit(vector: Vector) -> Vector:
    length = ops.sqrt(_dot(vector, vector))
    return [x / length for x in vector]


def _dot(a: Vector, b: Vector) -> Tensor:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Vector, b: Vector) -> Vector:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def _matrix(rows: Sequence[Vector]) -> Tensor:
    return ops.stack([ops.stack(list(row), axis=-1) for row in rows], axis=-2)
