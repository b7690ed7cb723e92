"""Our more accurate network: learned patch features, then residual blocks on a thinning cloud."""

import keras

from pc_lnl import layers
from pc_lnl.config import Accurate
from pc_lnl.layers import MLP, ApproximateKNN, BatchNorm, DropPath, PatchShape, PooledEdges
from pc_lnl.models.parts import (
    Stage,
    fuse,
    join,
    linear,
    posed,
    positions,
    sample_patches,
    scaled,
    share_of_k,
    with_standard_attributes,
)
from pc_lnl.types import Tensor

HEAD_UNITS = (256,)
HEAD_DROPOUT = 0.4


def stages(points: Tensor, network: Accurate, normals: bool) -> list[Stage]:
    """Describes a patch around each centre, then runs blocks on the centres and on a quarter.

    The graphs are built from the coordinates as given, in which distances are exact.
    """
    points, given, spread, patches = sample_patches(points, network)
    features, centres = _stem(points, patches, network, normals)

    fine = range(1, network.num_blocks // 3 + 1)
    local = ApproximateKNN(share_of_k(0.625, network), name="local_1")(spread)
    if fine:
        graphs = _graphs(local, given, patches, 1, network)
        features = _blocks(features, centres, graphs, fine, network)

    kept, width = network.centres // 4, scaled(192, network)
    placed, patches = join(features, 2 * centres), local[:, :kept]
    pooled = PooledEdges(width, name="pool")(placed, patches, placed[:, :kept])
    first = pooled + linear(placed[:, :kept], width, "widen")

    coarse, coarse_centres = range(fine.stop, network.num_blocks + 1), centres[:, :kept]
    local = ApproximateKNN(share_of_k(0.625, network), name="local_2")(spread[:, :kept])
    graphs = _graphs(local, spread, patches, 2, network)
    last = BatchNorm(name="last_norm")(_blocks(first, coarse_centres, graphs, coarse, network))
    units = scaled(768, network)
    top = fuse([first, last], units, network) if network.fusion else MLP(units, name="global")(last)
    return [Stage(centres, features), Stage(coarse_centres, top)]


def _stem(
    points: Tensor, patches: Tensor, network: Accurate, normals: bool
) -> tuple[Tensor, Tensor]:
    """Each patch's first features, and its centre in the chosen pose."""
    points, _ = posed(points, patches, network, normals)
    cloud = with_standard_attributes(points)
    neighbours = layers.Gather(name="patch_points")(cloud, patches)
    sample = neighbours[:, :, 0]
    offsets = neighbours - neighbours[:, :, :1]
    edges = MLP(scaled(16, network), name="patch_1")(offsets)
    learned = layers.MaxMLP(scaled(32, network), name="patch_2")(edges)
    directions = layers.PatchDirections(name="patch_directions")(positions(points), patches)
    middle = keras.ops.mean(positions(offsets), axis=2)
    # Attributes come last, where fine-tuning can add some.
    described = join(positions(sample), middle, directions, sample[..., 3:])
    features = join(learned, BatchNorm(name="patch_norm")(described))
    features = MLP(scaled(96, network), name="stem_1")(features)
    return linear(features, scaled(96, network), "stem_2"), positions(sample)


def _graphs(
    local: Tensor, finer: Tensor, patches: Tensor, number: int, network: Accurate
) -> dict[str, Tensor]:
    """A stage's graphs by name: of near centres, and of centres whose patches are alike."""
    graphs = {"local": local} if network.local else {}
    if network.non_local:
        shapes = PatchShape(name=f"shape_{number}")(finer, patches)
        search = ApproximateKNN(share_of_k(0.375, network), name=f"non_local_{number}")
        graphs["non_local"] = search(shapes)
    return graphs


def _blocks(
    features: Tensor, centres: Tensor, graphs: dict[str, Tensor], blocks: range, network: Accurate
) -> Tensor:
    """Each block adds what it pools over the graphs, then an MLP of twice the width.

    Both start at zero, and deeper blocks are dropped more often in training.
    """
    width = features.shape[-1]
    for i in blocks:
        rate = network.drop_path * (i - 1) / max(1, network.num_blocks - 1)
        placed = join(features, 3 * centres)
        for name, graph in graphs.items():
            pooled = PooledEdges(width, scale=0, name=f"block_{i}_{name}")(placed, graph)
            features = features + DropPath(rate)(pooled)
        hidden = MLP(2 * width, name=f"block_{i}_hidden")(features)
        features = features + DropPath(rate)(linear(hidden, width, f"block_{i}_out", scale=0))
    return features
