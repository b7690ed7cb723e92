"""What the backbones share."""

from collections.abc import Sequence
from typing import NamedTuple

import keras

from pc_lnl.config import Fast, Network, TwoBranches
from pc_lnl.layers import (
    MLP,
    AdaptiveFusion,
    ApproximateKNN,
    BatchNorm,
    FarthestPoints,
    PrincipalPose,
    RadialOrder,
    StandardPose,
)
from pc_lnl.types import Tensor


class Stage(NamedTuple):
    """The points that a backbone keeps at one resolution, and its last features for them."""

    positions: Tensor
    features: Tensor


def scaled(units: int, network: Network) -> int:
    """Applies the width multiplier, keeping the count even so that two branches can share it."""
    return 2 * max(1, round(units * network.width / 2))


def share_of_k(share: float, network: Network) -> int:
    """The neighbour count of a graph that follows `k`."""
    return max(1, round(share * network.k))


def block_units(network: Network) -> list[int]:
    """DGCNN's widths, continued with the last."""
    widths = [64, 64, 128] + [256] * network.num_blocks
    return [scaled(units, network) for units in widths[: network.num_blocks]]


def positions(points: Tensor) -> Tensor:
    """The coordinates without the attributes."""
    return points if points.shape[-1] == 3 else points[..., :3]


def with_standard_attributes(points: Tensor) -> Tensor:
    """Standardises the attributes, which come in any unit, and leaves the coordinates."""
    if points.shape[-1] == 3:
        return points
    attributes = BatchNorm(dtype="float32", name="attribute_norm")(points[..., 3:])
    return keras.layers.Concatenate(dtype="float32")([positions(points), attributes])


def sample_patches(points: Tensor, network: Fast) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Sorts the points from the outside in, and spreads centres evenly among them.

    Returns:
        The sorted points, their positions, the centres' positions, and each centre's patch.
    """
    points = RadialOrder(name="order")(points)
    given = positions(points)
    spread = FarthestPoints(network.centres, 2 * network.centres, name="centres")(given)
    return points, given, spread, ApproximateKNN(network.k, name="patches")(given, spread)


def posed(points: Tensor, patches: Tensor, network: Fast, normals: bool) -> tuple[Tensor, Tensor]:
    """The points in the network's pose and at the standard size, and the factor of that scaling."""
    if network.pose == "principal":
        points = PrincipalPose(normals, name="principal_pose")(points, patches)
    front, rotate = network.pose != "squared", network.pose not in ("given", "principal")
    return StandardPose(normals, front, rotate, name="pose")(points, patches)


def join(*tensors: Tensor) -> Tensor:
    """Concatenates channels."""
    return keras.layers.Concatenate()(list(tensors))


def linear(features: Tensor, units: int, name: str, scale: float = 1) -> Tensor:
    """An `MLP` without its activation."""
    product = keras.layers.Dense(units, use_bias=False, name=name)(features)
    return BatchNorm(scale, name=f"{name}_norm")(product)


def fuse(levels: Sequence[Tensor], units: int, network: TwoBranches) -> Tensor:
    """Adaptive fusion to `units` channels or, in its ablation, concatenation."""
    if not network.fusion:
        return join(*levels)
    return AdaptiveFusion(units, network.per_point_fusion, name="fusion")(list(levels))


def widen(features: Tensor, network: Network) -> Tensor:
    """The papers' last per-point layer."""
    return MLP(scaled(1024, network), name="global_features")(features)
