"""Augmentations that give clean clouds the flaws of real scans.

Each takes and returns `(batch, points, 3 + attributes)` clouds about the size of the unit sphere,
and changes a share `rate` of them, only in training.
"""

import math
from typing import Any

from keras import ops

from pc_lnl.layers.augmentation import Augmentation
from pc_lnl.layers.base import register
from pc_lnl.ops import approximate_knn, computed_once, gather, rotate_about_z
from pc_lnl.types import Tensor


class _Flaw(Augmentation):
    def __init__(self, rate: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate

    def change(self, points: Tensor) -> Tensor:
        flawed = self.corrupt(points)
        xyz = flawed[..., :3] - ops.mean(flawed[..., :3], axis=1, keepdims=True)
        flawed = ops.concatenate([xyz, flawed[..., 3:]], axis=-1)
        chosen = self.per_cloud(points, 1) < self.rate
        return ops.where(chosen, flawed, points[..., : flawed.shape[-1]])

    def corrupt(self, points: Tensor) -> Tensor:
        """The leading channels of every cloud, with the flaw."""
        raise NotImplementedError

    def direction(self, points: Tensor) -> Tensor:
        """A unit vector for each cloud: `(batch, 1, 3)`."""
        return ops.normalize(self.per_cloud(points, 3, -1, 1), axis=-1)

    def pick(self, points: Tensor, draws: Tensor) -> Tensor:
        """The points that `(batch, count, 1)` draws from 0 to 1 select."""
        size = ops.shape(points)[1]
        return gather(points, ops.cast(draws[..., 0] * ops.cast(size, draws.dtype), "int32") % size)


@register
class RandomOcclusion(_Flaw):
    """Hides a slab or one side of the shape. Hidden points move to visible ones."""

    def corrupt(self, points: Tensor) -> Tensor:
        depths = ops.sum(points[..., :3] * self.direction(points), axis=-1, keepdims=True)
        mean, variance = ops.moments(depths, axes=(1,), keepdims=True)
        depths = (depths - mean) * ops.rsqrt(variance + 1e-9)
        middle = self.per_cloud(points, 1, 0, 2)
        reach = self.per_cloud(points, 1, 0.3, 1) * (0.6 + 0.6 * middle)
        rows = ops.concatenate([points, ops.abs(depths - middle) - reach], axis=-1)
        # A hidden point draws another. After three tries, few are left.
        for _ in range(3):
            rows = ops.where(rows[..., -1:] < 0, self.pick(rows, self.per_point(points)), rows)
        return rows[..., :-1]


@register
class RandomClutter(_Flaw):
    """Replaces 1 to 40 % of the points by those of another cloud in the batch.

    The other cloud is cut in two and set on the shape: a large share as small, dense objects, and a
    small share as far-flung strays.
    """

    def corrupt(self, points: Tensor) -> Tensor:
        amount = self.per_cloud(points, 1)
        share = 0.01 * 40 ** ops.sqrt(amount)
        scale = 2 * 0.08 ** ops.sqrt(amount) * self.per_cloud(points, 1, 1, 2)
        other = ops.roll(points, 1, axis=0)
        places = self.pick(points[..., :3], ops.swapaxes(self.per_cloud(points, 2), 1, 2))
        side = ops.sum(other[..., :3] * self.direction(points), axis=-1, keepdims=True) > 0
        place = ops.where(side, places[:, :1], places[:, 1:]) * ops.relu(1 - scale / 2)
        clutter = ops.concatenate([other[..., :3] * scale + place, other[..., 3:]], axis=-1)
        return ops.where(self.per_point(points) < share, clutter, points)


@register
class RandomRangeNoise(_Flaw):
    """Moves each point along its ray from one of three scanners, by a deviation of up to 0.08."""

    def corrupt(self, points: Tensor) -> Tensor:
        xyz = points[..., :3]
        scanners = ops.concatenate([2 * self.direction(points) for _ in range(3)], axis=1)
        rays = ops.normalize(xyz - self.pick(scanners, self.per_point(points)), axis=-1)
        errors = computed_once(math.sqrt(2) * ops.erfinv(1.9998 * (self.per_point(points) - 0.5)))
        return xyz + rays * errors * self.per_cloud(points, 1, 0, 0.08)


@register
class RandomScan(_Flaw):
    """Keeps 32 to 384 of the points that one scanner beside the shape would see.

    In two thirds of the scans they lie in rows, as a spinning LiDAR's do: they are either those
    nearest to the beams, or moved to level rows. The cloud is then filled up and scaled as the
    preparation does with a sparse one.
    """

    _PIXELS = 10
    _FEWEST, _MOST = 32, 384
    _PARTNERS = 6

    def corrupt(self, points: Tensor) -> Tensor:
        seen, heights = self._visible(points)
        kind, rows = self.per_cloud(points, 1, 0, 3), self.per_cloud(points, 1, 5, 30)
        off_beam = ops.where(kind < 1, (heights * rows) % 1, self.per_point(points))
        order = ops.argsort((off_beam - ops.cast(seen, points.dtype))[..., 0], axis=1)
        kept = gather(points, order[:, : self._MOST])
        wanted = self._MOST * (self._FEWEST / self._MOST) ** (self.per_cloud(points, 1) ** 2)
        count = ops.minimum(ops.cast(wanted, "int32"), ops.sum(seen, axis=1, keepdims=True))
        count = ops.maximum(count, self._PARTNERS + 1)

        x, y, z = ops.split(kept[..., :3], 3, axis=-1)
        spacing = (ops.max(z, 1, True) - ops.min(z, 1, True) + 1e-3) / rows
        z = ops.where(kind > 2, ops.round(z / spacing) * spacing, z)
        noise = [self.per_point(kept) - 0.5 for _ in range(2)]
        blur = self.per_cloud(points, 1, 0, 0.06)
        xyz = ops.concatenate([x + blur * noise[0], y + blur * noise[1], z], axis=-1)
        return self._filled(ops.concatenate([xyz, kept[..., 3:]], axis=-1), count, points)

    def _visible(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Marks the points near the front of a coarse depth image, but for the very lowest.

        It also returns each point's height in that image, from 0 to 1.
        """
        turned = rotate_about_z(points[..., :3], self.per_cloud(points, 1, 0, 2 * math.pi))
        x, y, z = ops.split(turned, 3, axis=-1)
        tilt = 0.6 * self.per_cloud(points, 1) ** 2
        depths, up = y * ops.cos(tilt) - z * ops.sin(tilt), y * ops.sin(tilt) + z * ops.cos(tilt)
        column, row = (ops.cast(_fraction(axis) * self._PIXELS, "int32") for axis in (x, up))
        batch = ops.shape(points)[0]
        clouds = ops.arange(batch, dtype="int32")[:, None, None]
        pixels = ops.reshape((clouds * self._PIXELS + row) * self._PIXELS + column, (-1,))
        front = ops.segment_min(ops.reshape(depths, (-1,)), pixels, batch * self._PIXELS**2)
        behind = depths - ops.reshape(ops.take(front, pixels, axis=0), ops.shape(depths))
        seen = (behind < 0.15) & (_fraction(z) >= self.per_cloud(points, 1, -0.1, 0.1))
        return seen, _fraction(up)

    def _filled(self, kept: Tensor, count: Tensor, points: Tensor) -> Tensor:
        """The first `count` rows, and others on the way to their neighbours, in the unit sphere."""
        xyz = kept[..., :3]
        spare = ops.arange(ops.shape(kept)[1], dtype="int32")[:, None] >= count
        partners = approximate_knn(ops.where(spare, 100.0, xyz), xyz, self._PARTNERS + 1)[..., 1:]
        rows = ops.arange(ops.shape(points)[1], dtype="int32")
        own, rounds = rows % count[:, 0], rows // count[:, 0]
        partners = ops.reshape(partners, (ops.shape(points)[0], -1, 1))
        others = gather(partners, own * self._PARTNERS + (own + rounds) % self._PARTNERS)[..., 0]
        steps = (0.1 + 0.4 * self.per_point(points)) * ops.cast(rounds[..., None] > 0, xyz.dtype)
        starts = gather(kept, own)
        xyz = starts[..., :3] + steps * (gather(xyz, others % count[:, 0]) - starts[..., :3])
        xyz = xyz - ops.mean(xyz, axis=1, keepdims=True)
        radius = ops.sqrt(ops.max(ops.sum(ops.square(xyz), -1, True), axis=1, keepdims=True))
        return ops.concatenate([xyz / (radius + 1e-9), starts[..., 3:]], axis=-1)


def _fraction(values: Tensor) -> Tensor:
    """Each cloud's values, from 0 at its lowest to just under 1 at its highest."""
    values = values - ops.min(values, axis=1, keepdims=True)
    return values / (1.001 * ops.max(values, axis=1, keepdims=True) + 1e-9)
