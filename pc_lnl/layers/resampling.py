"""Moves features between the levels of a `CellPyramid`."""

from typing import Any

import keras
from keras import ops

from pc_lnl.layers.base import channels, register
from pc_lnl.ops import pool_cells
from pc_lnl.types import Shape, Tensor


@register
class CellPooling(keras.layers.Layer):
    """Pools the features of the points, or of the finer cells, in each cell.

        out[c] = reduce over i with parents[i] = c of features[i]

    Args:
        reduce: `"max"` or `"mean"`.

    Call arguments:
        features: `(batch, points, channels)`, or a finer level's `(1, finer, channels)`.
        parents, centres: the level's own, from `CellPyramid`.

    Returns:
        `(1, cells, channels)`.
    """

    def __init__(self, reduce: str = "max", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if reduce not in ("max", "mean"):
            raise ValueError(f"`reduce` must be 'max' or 'mean'. Received: reduce={reduce!r}")
        self.reduce = reduce

    def call(self, features: Tensor, parents: Tensor, centres: Tensor) -> Tensor:
        rows, count = ops.reshape(features, (-1, features.shape[-1])), ops.shape(centres)[1]
        return pool_cells(rows, ops.reshape(parents, (-1,)), count, self.reduce)[None]

    def compute_output_shape(self, features_shape: Shape) -> Shape:
        return (1, None, channels(features_shape))


@register
class CellUpsampling(keras.layers.Layer):
    """Gives each point, or each finer cell, the features of its cell.

        out[i] = features[parents[i]]

    Call arguments:
        features: `(1, cells, channels)`.
        parents: the level's own, from `CellPyramid`.

    Returns:
        The shape of `parents`, with the channels.
    """

    def call(self, features: Tensor, parents: Tensor) -> Tensor:
        return ops.take(ops.reshape(features, (-1, features.shape[-1])), parents, axis=0)

    def compute_output_shape(self, features_shape: Shape, parents_shape: Shape) -> Shape:
        return (*parents_shape, channels(features_shape))
