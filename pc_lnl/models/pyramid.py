"""Our scene network: an encoder and a decoder over a pyramid of cells."""

import keras

from pc_lnl.config import Network
from pc_lnl.layers import (
    MLP,
    BatchNorm,
    CellPooling,
    CellPyramid,
    CellUpsampling,
    Dropout,
    PooledInteractionBlock,
)
from pc_lnl.layers.mlp import activate
from pc_lnl.models.parts import Stage, join, linear, positions, scaled
from pc_lnl.types import Tensor

_POINT_UNITS = 24
_UNITS = (32, 64, 96, 128, 128)
_DROPOUT = 0.3

TOP_CELL = 2 ** (len(_UNITS) - 1)
"""The side of the largest cells. Moving a scene by a multiple of it changes no answer."""


def stages(points: Tensor, network: Network, normals: bool) -> list[Stage]:
    """Pools features up the pyramid, and hands them back down to the points."""
    heights, levels = CellPyramid(len(_UNITS), network.k, name="pyramid")(positions(points))
    described = BatchNorm(name="point_norm")(join(levels[0]["offsets"], heights, points[..., 3:]))
    features = MLP(scaled(_POINT_UNITS, network), name="point_features_1")(described)

    skips: list[Tensor] = []
    for i, (level, units) in enumerate(zip(levels, _UNITS, strict=True), 1):
        units = scaled(units, network)
        if skips:
            skips.append(join(features, level["offsets"]))
            features = MLP(units, name=f"down_{i}")(skips[-1])
        else:
            skips.append(features)
        # A mean does not depend on how many points a cell has.
        pool = CellPooling("max" if i > 1 else "mean")
        pooled = pool(features, level["parents"], level["centres"])
        shapes = BatchNorm(name=f"shape_norm_{i}")(level["shapes"])
        features = MLP(units, name=f"stem_{i}")(join(pooled, shapes))
        count = network.num_blocks if i > 2 else (network.num_blocks + 1) // 2
        for j in range(1, count + 1):
            features = _block(features, level, f"block_{i}_{j}")

    for i in range(len(levels), 0, -1):
        units = scaled(_UNITS[max(0, i - 2)], network)
        # Without dropout, the coarse levels learn the training sites by heart.
        features = Dropout(_DROPOUT)(features) if i > 2 else features
        coarse = keras.layers.Dense(units, use_bias=False, name=f"up_{i}")(features)
        coarse = CellUpsampling()(coarse, levels[i - 1]["parents"])
        features = activate(coarse + linear(skips[i - 1], units, f"skip_{i}"))
        if i > 1:
            features = _block(features, levels[i - 2], f"up_block_{i - 1}")
    return [Stage(positions(points), MLP(scaled(32, network), name="point_features_2")(features))]


def _block(features: Tensor, level: dict[str, Tensor], name: str) -> Tensor:
    block = PooledInteractionBlock([features.shape[-1]], name=name)
    return block(features, level["centres"], [level["neighbours"]])
