"""The local-nonlocal interactive convolution (Lu et al., 2022), per edge and per point."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from pc_lnl.layers.base import channels, positive, register
from pc_lnl.layers.edges import EdgeMLP, PooledEdges
from pc_lnl.layers.mlp import MLP, MaxMLP
from pc_lnl.layers.normalisation import BatchNorm
from pc_lnl.ops import computed_once
from pc_lnl.ops.substitution import substitutable
from pc_lnl.types import Shape, Tensor


@substitutable
def cloud_by_cloud(function: Callable[[Any], Any], batch: Any) -> Any:
    """`function(batch)` for nested tensors, worked out in batches of one."""

    def one_cloud(cloud: Any) -> Any:
        outputs = function(keras.tree.map_structure(lambda x: x[None], cloud))
        return keras.tree.map_structure(lambda x: x[0], outputs)

    return ops.map(one_cloud, batch)


@register
class InteractionBlock(keras.layers.Layer):
    """Convolves over the local and the non-local graph, and lets each branch inform the other.

        L = MLP(edge features of the local graph) + the previous block's L
        G = MLP(edge features of the non-local graph) + the previous block's G
        out = max over k of MLP(concat(L + MLP(G), G + MLP(L)))

    Args:
        units: the output width. Each branch has half as many channels.
        interaction: whether the branches cross. A single branch has nothing to cross with.

    Call arguments:
        features: `(batch, points, channels)`.
        graphs: a list of one or two `(batch, points, k)` index tensors, a branch each.
        previous: the branches that the previous block returned, or `None` for no residual. They
            are mapped linearly where their width differs.

    Returns:
        A tuple of the features `(batch, points, units)` and the list of branches, each
        `(batch, points, k, units // 2)`.
    """

    def __init__(self, units: int, interaction: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.branch_units = positive("units // 2", units // 2)
        self.interaction = interaction

    def build(
        self,
        features_shape: Shape,
        graphs_shape: Sequence[Shape],
        previous_shape: Sequence[Shape] | None = None,
    ) -> None:
        count, units, dtype = len(graphs_shape), self.branch_units, self.dtype_policy
        if count not in (1, 2):
            raise ValueError(f"`graphs` must be a list of one or two. Received: {graphs_shape}")
        self.branches = [EdgeMLP(units, dtype=dtype, name=f"branch_{i}") for i in range(count)]
        for branch in self.branches:
            branch.build(features_shape)
        self.shortcuts = []
        for i, shape in enumerate(previous_shape or ()):
            if shape[-1] != units:
                dense = keras.layers.Dense(units, use_bias=False, dtype=dtype, name=f"shortcut_{i}")
                dense.build(shape)
                self.shortcuts.append(dense)
        crossed = range(2 if self.interaction and count == 2 else 0)
        self.crossings = [MLP(units, dtype=dtype, name=f"crossing_{i}") for i in crossed]
        for crossing in self.crossings:
            crossing.build((None, None, None, units))
        self.aggregation = MaxMLP(self.units, dtype=dtype, name="aggregation")
        self.aggregation.build((None, None, None, count * units))

    def call(
        self,
        features: Tensor,
        graphs: Sequence[Tensor],
        previous: Sequence[Tensor] | None = None,
        training: bool = False,
    ) -> tuple[Tensor, list[Tensor]]:
        if training:
            return self._convolve(features, graphs, previous, training)

        def convolve(clouds: Any) -> Any:
            own, links, earlier = clouds
            return self._convolve(own, links, earlier, False)

        # Only batch statistics join the clouds, and one cloud's edges stay in the cache.
        return cloud_by_cloud(convolve, (features, list(graphs), list(previous or ())))

    def _convolve(
        self,
        features: Tensor,
        graphs: Sequence[Tensor],
        previous: Sequence[Tensor] | None,
        training: bool,
    ) -> tuple[Tensor, list[Tensor]]:
        branches = [
            branch(features, indices, training=training)
            for branch, indices in zip(self.branches, graphs, strict=True)
        ]
        if previous:
            if self.shortcuts:
                previous = [dense(x) for dense, x in zip(self.shortcuts, previous, strict=True)]
            branches = [x + earlier for x, earlier in zip(branches, previous, strict=True)]
        mixed = branches = [computed_once(x) for x in branches]
        if self.crossings:
            (local, non_local), (to_local, to_non_local) = branches, self.crossings
            mixed = [
                local + to_local(non_local, training=training),
                non_local + to_non_local(local, training=training),
            ]
        return self.aggregation(ops.concatenate(mixed, axis=-1), training=training), branches

    def compute_output_shape(
        self, features_shape: Shape, graphs_shape: Sequence[Shape]
    ) -> tuple[Shape, list[Shape]]:
        branches = [(*shape, self.branch_units) for shape in graphs_shape]
        return (*features_shape[:-1], self.units), branches


@register
class PooledInteractionBlock(keras.layers.Layer):
    """An `InteractionBlock` that takes the maximum over neighbours before the wide products.

        L, G = PooledEdges(concat(f, p)) over the local and the non-local graph
        out = f + BatchNorm(Dense(MLP(concat(f, L, G))))

    The last scale starts at zero, so a new block is the identity.

    Args:
        branch_units: each branch's width.

    Call arguments:
        features: `(batch, points, channels)`.
        points: `(batch, points, 3)`.
        graphs: a list of `(batch, points, k)` index tensors, one for each branch.

    Returns:
        `(batch, points, channels)`.
    """

    def __init__(self, branch_units: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.branches = [
            PooledEdges(units, dtype=self.dtype_policy, name=f"branch_{i}")
            for i, units in enumerate(branch_units)
        ]
        self.norm = BatchNorm(scale=0, dtype=self.dtype_policy, name="norm")

    def build(self, features_shape: Shape, points_shape: Shape) -> None:
        width = channels(features_shape)
        for branch in self.branches:
            branch.build((None, None, width + channels(points_shape)))
        self.mlp = MLP(width, dtype=self.dtype_policy, name="mlp")
        self.mlp.build((None, None, width + sum(branch.units for branch in self.branches)))
        self.dense = keras.layers.Dense(
            width, use_bias=False, dtype=self.dtype_policy, name="dense"
        )
        self.dense.build((None, None, self.mlp.units))
        self.norm.build(features_shape)

    def call(
        self, features: Tensor, points: Tensor, graphs: Sequence[Tensor], training: bool = False
    ) -> Tensor:
        placed = ops.concatenate([features, points], axis=-1)
        pooled = [
            branch(placed, indices, training=training)
            for branch, indices in zip(self.branches, graphs, strict=True)
        ]
        mixed = self.mlp(ops.concatenate([features, *pooled], axis=-1), training=training)
        return features + self.norm(self.dense(mixed), training=training)

    def compute_output_shape(self, features_shape: Shape) -> Shape:
        return features_shape
