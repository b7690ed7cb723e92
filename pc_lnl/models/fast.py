"""Our own network: the paper's ideas on a cloud that thins as the features widen."""

from pc_lnl.config import Network
from pc_lnl.layers import KNN, MLP, FarthestPoints, PatchShape, PooledEdges, PooledInteractionBlock
from pc_lnl.layers.mlp import batch_norm
from pc_lnl.models.parts import fuse, join, positions, scaled, with_standard_attributes
from pc_lnl.types import Tensor

HEAD_UNITS = (256,)
HEAD_DROPOUT = 0.4


def point_features(points: Tensor, network: Network) -> Tensor:
    """Describes a patch around each centre, then runs blocks on the centres and on a quarter."""
    cloud = with_standard_attributes(points)
    sample = FarthestPoints(network.centres, name="centres")(cloud)
    xyz, centres = positions(points), positions(sample)

    patches = KNN(network.k, name="patches")(xyz, centres)
    deviations, directions = PatchShape(name="patch_shape")(xyz, patches)
    reach = PooledEdges(scaled(32, network), name="patch_reach")(cloud, patches, sample)
    features = join(reach, batch_norm(name="patch_norm")(join(sample, deviations, directions)))
    for i in (1, 2):
        features = MLP(scaled(64, network), name=f"stem_{i}")(features)

    fine = range(1, network.num_blocks // 2 + 1)
    local = KNN(_share(0.6, network), name="local_1")(centres)
    features = _stage(features, centres, local, deviations, fine, network)

    kept = network.centres // 4
    placed, patches = join(features, centres), local[:, :kept]
    own = placed[:, :kept]
    pooled = PooledEdges(scaled(96, network), name="pool")(placed, patches, own)
    first = MLP(scaled(160, network), name="widen")(join(pooled, own))
    deviations, _ = PatchShape(name="pool_shape")(centres, patches)
    centres = centres[:, :kept]

    coarse = range(fine.stop, network.num_blocks + 1)
    local = KNN(_share(0.6, network), name="local_2")(centres)
    last = _stage(first, centres, local, deviations, coarse, network)
    features = fuse([first, last], scaled(384, network), network)
    return features if network.fusion else MLP(scaled(384, network), name="global")(features)


def _stage(
    features: Tensor,
    centres: Tensor,
    local: Tensor,
    shapes: Tensor,
    blocks: range,
    network: Network,
) -> Tensor:
    """Blocks that share a graph of near centres and one of centres whose patches are alike."""
    width = features.shape[-1]
    graphs, units = [], []
    if network.local:
        graphs.append(local)
        units.append(width)
    if network.non_local:
        graphs.append(KNN(_share(0.4, network))(shapes))
        units.append(max(1, width // 4) if network.local else width)
    for i in blocks:
        features = PooledInteractionBlock(units, name=f"block_{i}")(features, centres, graphs)
    return features


def _share(share: float, network: Network) -> int:
    return max(1, round(share * network.k))
