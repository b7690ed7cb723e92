"""A scene network with its classes and settings."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from pc_lnl.config import ScenePreparation
from pc_lnl.inference.model import KerasModel
from pc_lnl.inference.scenes import Receiver, ScenePredictor
from pc_lnl.inference.tiling import Tile
from pc_lnl.preparation.scenes import prepare
from pc_lnl.storage.card import Card
from tfrecords_tools.errors import InputError

_EAGER_WINDOWS = 3
"""Tracing the graph takes about as long as it would save on so many windows."""


class Segmenter(KerasModel, ScenePredictor):
    """Labels each point of raw scenes and files with a Keras network.

    >>> pc_lnl.Segmenter(model, ["ground", "tree"], pc_lnl.ScenePreparation(cell_size=0.5), [2, 5])

    Args:
        model: from prepared scenes to each point's logits, as `build_model("pyramid")` makes.
        class_names: one for each output.
        preparation: how the training scenes were prepared.
        codes: what to write for each class; by default its number, from 0.
        temperature: divides the logits.
    """

    def __init__(
        self,
        model: keras.Model,
        class_names: Sequence[str],
        preparation: ScenePreparation,
        codes: Sequence[int] | None = None,
        temperature: float = 1.0,
    ) -> None:
        names = [str(name) for name in class_names]
        listed = [[int(code)] for code in (range(len(names)) if codes is None else codes)]
        self._adopt(model, Card(names, preparation, temperature, codes=listed))

    def probabilities(self, window: tf.Tensor, corner: tf.Tensor | None = None) -> tf.Tensor:
        """`call` in TensorFlow ops. By default the window is the whole scene."""
        cloud = prepare(window, self.preparation, corner, self.card.scales)
        logits = tf.cast(self.model(cloud[None], training=False)[0], tf.float32)
        return tf.nn.softmax(logits / self.card.temperature)

    def call(self, window: np.ndarray, corner: np.ndarray) -> np.ndarray:
        run = self._graph if self._windows > _EAGER_WINDOWS else self.probabilities
        return np.asarray(run(tf.constant(window), tf.constant(corner)))

    def _run(self, tile: Tile, receive: Receiver) -> None:
        self._windows += 1 + tile.count // self.window_points
        super()._run(tile, receive)

    def _adopt(self, model: keras.Model, card: Card) -> None:
        if not getattr(card.preparation, "cell_size", None) or len(model.output_shape) != 3:
            raise InputError(
                "a Segmenter needs a ScenePreparation with a cell_size, and logits for each point"
            )
        super()._adopt(model, card)
        assert self.classes  # refuses codes that do not fit the names
        self._windows = 0
        self._graph = tf.function(
            self.probabilities, window_specs(self.preparation), autograph=False
        )


def window_specs(settings: ScenePreparation) -> list[tf.TensorSpec]:
    """The arguments of `Segmenter.probabilities`."""
    return [
        tf.TensorSpec((None, settings.raw_channels), tf.float64, "points"),
        tf.TensorSpec((3,), tf.float64, "corner"),
    ]
