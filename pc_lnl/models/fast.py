"""Our own network: the paper's ideas on a cloud that thins as the features widen."""

from pc_lnl import layers
from pc_lnl.config import Fast
from pc_lnl.layers import MLP, ApproximateKNN, PatchShape, PooledEdges
from pc_lnl.models.parts import (
    Stage,
    fuse,
    join,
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


def stages(points: Tensor, network: Fast, normals: bool) -> list[Stage]:
    """Describes a patch around each centre, then runs blocks on the centres and on a quarter.

    The graphs are built from the coordinates as given, in which distances are exact.
    """
    points, given, spread, patches = sample_patches(points, network)
    shapes = PatchShape(name="patch_shape")(given, patches)
    features, centres = _stem(points, patches, shapes, network, normals)

    fine = range(1, network.num_blocks // 2 + 1)
    local = ApproximateKNN(share_of_k(0.5, network), name="local_1")(spread)
    features = _blocks(features, centres, local, shapes, fine, 1, network)

    kept = network.centres // 4
    placed, patches = join(features, centres), local[:, :kept]
    own = placed[:, :kept]
    pooled = PooledEdges(scaled(112, network), name="pool")(placed, patches, own)
    first = MLP(scaled(192, network), name="widen")(join(pooled, own))
    shapes = PatchShape(name="pool_shape")(spread, patches)

    coarse = range(fine.stop, network.num_blocks + 1)
    local = ApproximateKNN(share_of_k(0.5, network), name="local_2")(spread[:, :kept])
    coarse_centres = centres[:, :kept]
    last = _blocks(first, coarse_centres, local, shapes, coarse, 2, network)
    fused = fuse([first, last], scaled(384, network), network)
    fused = fused if network.fusion else MLP(scaled(384, network), name="global")(fused)
    return [Stage(centres, features), Stage(coarse_centres, fused)]


def _stem(
    points: Tensor, patches: Tensor, shapes: Tensor, network: Fast, normals: bool
) -> tuple[Tensor, Tensor]:
    """Each patch's first features, and its centre in the chosen pose."""
    if network.pose != "given":
        points, factor = posed(points, patches, network, normals)
        shapes = shapes * factor
    cloud = with_standard_attributes(points)
    sample = layers.Gather(name="sample")(cloud, patches[..., 0])
    directions = layers.PatchDirections(name="patch_directions")(positions(points), patches)
    reach = PooledEdges(scaled(32, network), dtype="float32", name="patch_reach")
    # Attributes come last, where fine-tuning can add some.
    described = join(positions(sample), shapes, directions, sample[..., 3:])
    described = layers.BatchNorm(name="patch_norm")(described)
    features = join(reach(cloud, patches, sample), described)
    for i in (1, 2):
        features = MLP(scaled(96, network), name=f"stem_{i}")(features)
    return features, positions(sample)


def _blocks(
    features: Tensor,
    centres: Tensor,
    local: Tensor,
    shapes: Tensor,
    blocks: range,
    number: int,
    network: Fast,
) -> Tensor:
    """Blocks that share a graph of near centres and one of centres whose patches are alike."""
    width = features.shape[-1]
    graphs, units = [], []
    if network.local:
        graphs.append(local)
        units.append(width)
    if network.non_local:
        graphs.append(ApproximateKNN(share_of_k(0.3, network), name=f"non_local_{number}")(shapes))
        units.append(max(1, width // 4) if network.local else width)
    for i in blocks:
        block = layers.PooledInteractionBlock(units, name=f"block_{i}")
        features = block(features, centres, graphs)
    return features
