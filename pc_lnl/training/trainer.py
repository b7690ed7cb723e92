"""The model that `fit` trains: the augmentations, then a network."""

from typing import Any

import keras
from keras import ops

from pc_lnl.distribute.replicas import worker_count
from pc_lnl.layers import RandomMix
from pc_lnl.tasks.objectives import as_shares
from pc_lnl.types import Shape, Tensor


class Trainer(keras.Sequential):
    """Keras's own steps, with two changes without which `fit` fails on several workers."""

    def __init__(self, stack: list[Any]) -> None:
        super().__init__(stack, name="run")

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        # Keras would average a real batch over the replicas, only to learn its shape.
        clouds = ops.zeros((2, 16, self.input_shape[-1]))
        labels = ops.zeros((2, 16)[: len(self.output_shape) - 1], "int64")
        super()._maybe_symbolic_build(data_batch=(clouds, labels))

    def compute_metrics(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        # Across workers, Keras averages each figure along an axis.
        figures = super().compute_metrics(*args, **kwargs)
        return {name: x[None] for name, x in figures.items()} if worker_count() > 1 else figures


class MixingTrainer(Trainer):
    """Mixes the clouds first. In training it returns the mixed shares too, for the loss."""

    def __init__(self, stack: list[Any], rate: float) -> None:
        super().__init__([stack[0], _Holding(RandomMix(rate)), *stack[1:]])

    def call(self, points: Tensor, training: bool = False) -> Any:
        if not training:
            return super().call(points, training=False)
        points, shares = self.layers[0].mix(points, training=True)
        return super().call(points, training=True), shares

    def compute_loss(
        self, x: Any, y: Tensor, y_pred: Any, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        if isinstance(y_pred, tuple):
            y_pred, shares = y_pred
            y = as_shares(y, y_pred)
            y = (1 - shares) * y + shares * ops.roll(y, 1, axis=0)
        return super().compute_loss(x, y, y_pred, sample_weight, training)

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Any, sample_weight: Any = None
    ) -> dict[str, Tensor]:
        logits = y_pred[0] if isinstance(y_pred, tuple) else y_pred
        return super().compute_metrics(x, y, logits, sample_weight)


class _Holding(keras.layers.Layer):
    """Gives a layer with two outputs a place in a `Sequential`, which tracks its random state."""

    def __init__(self, mix: RandomMix) -> None:
        super().__init__(autocast=False)
        self.mix = mix

    def build(self, input_shape: Shape) -> None:
        self.mix.build(input_shape)

    def call(self, points: Tensor) -> Tensor:
        return points
