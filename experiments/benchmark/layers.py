"""Each layer's forward pass, under XLA where it compiles, on every point of a headline batch."""

from typing import Any

import keras
import numpy as np

from experiments.benchmark.measuring import BATCH, POINTS, labelled_clouds, timed
from pc_lnl import layers

CHANNELS, K = 64, 20


def run(batch: int = BATCH, num_points: int = POINTS) -> dict[str, Any]:
    """Milliseconds a batch, by the layer's name."""
    points = labelled_clouds(batch, num_points)[0]
    features = np.random.default_rng(0).standard_normal((batch, num_points, CHANNELS), np.float32)
    local, non_local, eigenvalues, eigenvectors = map(np.asarray, layers.EigenGraph(K)(points))
    level = keras.tree.map_structure(np.asarray, layers.CellPyramid(1)(8 * points)[1][0])
    cells = features[:1, :1].repeat(level["centres"].shape[1], axis=1)
    cases = [
        (layers.KNN(K), points),
        (layers.ApproximateKNN(K), points),
        (layers.RadialOrder(), points),
        (layers.FarthestPoints(128), points),
        (layers.Gather(), points, local),
        (layers.StandardPose(), points, local),
        (layers.PrincipalPose(), points, local),
        (layers.EigenGraph(K), points),
        (layers.PatchShape(), points, local),
        (layers.PatchDirections(), points, local),
        (layers.MLP(CHANNELS), features),
        (layers.BatchNorm(), features),
        (layers.EdgeFeature(), features, local),
        (layers.EdgeMLP(CHANNELS), features, local),
        (layers.EdgeConv(CHANNELS), features, local),
        (layers.PooledEdges(CHANNELS), features, local),
        (layers.EigenFeatureConv(CHANNELS), points, eigenvalues, eigenvectors),
        (layers.InteractionBlock(CHANNELS), features, [local, non_local]),
        (layers.PooledInteractionBlock([CHANNELS] * 2), features, points, [local, non_local]),
        (layers.AdaptiveFusion(CHANNELS), [features, features]),
        (layers.MaxMLP(CHANNELS), np.stack([features] * K, axis=2)),
        (layers.CellPyramid(), 8 * points),
        (layers.CellPooling(), features, level["parents"], level["centres"]),
        (layers.CellUpsampling(), cells, level["parents"]),
        (layers.Dropout(0.5), features),
        (layers.DropPath(0.5), features),
        *(
            (getattr(layers, name)(), points)
            for name in layers.__all__
            if name.startswith("Random")
        ),
    ]
    return {"ms": {type(layer).__name__: _milliseconds(layer, given) for layer, *given in cases}}


class _Alone(keras.Model):
    """A layer without weights is called as in training, or an augmentation would do nothing."""

    def __init__(self, layer: keras.layers.Layer) -> None:
        super().__init__(name="alone")
        self.layer = layer

    def call(self, arguments: Any) -> Any:
        return self.layer(*arguments, training=not self.layer.weights)


def _milliseconds(layer: keras.layers.Layer, arguments: list[Any]) -> float:
    layer(*arguments)
    model = _Alone(layer)
    model.compile(jit_compile=layer.supports_jit)
    return 1000 * timed(lambda: model.predict_on_batch(arguments), 0.3)["seconds"]
