"""A network with its class names and settings."""

import functools
from collections.abc import Iterable, Sequence

import keras
import numpy as np
import tensorflow as tf

from pc_lnl.config import Preparation
from pc_lnl.inference.batching import BatchRunner
from pc_lnl.inference.model import KerasModel
from pc_lnl.inference.predictor import CloudLike, Outputs, Predictor
from pc_lnl.storage.card import Card
from tfrecords_tools.errors import InputError


class Classifier(KerasModel, Predictor):
    """Classifies raw clouds and files with a Keras network.

    >>> pc_lnl.Classifier(model, ["cup", "bowl"], pc_lnl.Preparation(num_points=512))

    Args:
        model: from prepared clouds to logits, as `build_model` makes, or to probabilities.
        class_names: one for each output.
        preparation: how the training clouds were prepared; by default, 1,024 points with Z up.
        temperature: divides the logits.
    """

    input_up = "z"

    def __init__(
        self,
        model: keras.Model,
        class_names: Sequence[str],
        preparation: Preparation | None = None,
        temperature: float = 1.0,
    ) -> None:
        names = [str(name) for name in class_names]
        self._adopt(model, Card(names, preparation or Preparation(), temperature))

    def predict_raw(self, clouds: Iterable[np.ndarray]) -> Outputs:
        outputs, refusals, _ = self._runner.outputs(clouds)
        scores, descriptors = np.split(outputs, [len(self.class_names)], axis=1)
        novelty = self.card.novelty.score(descriptors) if self.card.novelty else None
        return Outputs(np.asarray(self.probabilities(scores)), refusals, novelty)

    def describe(
        self,
        clouds: Iterable[CloudLike] | CloudLike,
        up: str | None = None,
        columns: str | None = None,
    ) -> np.ndarray:
        """Returns `(clouds, width)` shape descriptors: the features from which the head decides.

        It takes what `predict` takes. Like shapes have descriptors at a small angle.

        >>> classifier.describe(["chair.off", points])
        """
        return self._for_each(self.describe_raw, clouds, up, columns).rows

    def describe_raw(self, clouds: Iterable[np.ndarray]) -> Outputs:
        """`describe` for what `predict_raw` takes."""
        return self._describing.outputs(clouds)

    @property
    def has_descriptor(self) -> bool:
        """Whether the network has a layer named `descriptor`, as those of `build_model` have."""
        return any(layer.name == "descriptor" for layer in self.model.layers)

    def describer(self) -> keras.Model:
        """The network up to that layer."""
        if not self.has_descriptor:
            raise InputError('the model gives no descriptors: it has no layer named "descriptor"')
        return keras.Model(self.model.inputs[0], self.model.get_layer("descriptor").output)

    @functools.cached_property
    def _describing(self) -> BatchRunner:
        return BatchRunner(self.describer(), self.card)

    def probabilities(self, outputs: tf.Tensor) -> tf.Tensor:
        """The calibrated probabilities for the network's outputs."""
        logits = tf.math.log(outputs) if self._ends_in_softmax else outputs
        return tf.nn.softmax(logits / self.card.temperature)

    def _adopt(self, model: keras.Model, card: Card) -> None:
        super()._adopt(model, card)
        network = model
        if card.novelty:
            both = [model.outputs[0], model.get_layer("descriptor").output]
            network = keras.Model(model.inputs[0], keras.ops.concatenate(both, axis=-1))
        self._runner = BatchRunner(network, card)
        self._ends_in_softmax = not card.network and _gives_probabilities(model, card.preparation)


def _gives_probabilities(model: keras.Model, settings: Preparation) -> bool:
    """Goes by the outputs, since a softmax may be a layer, an activation, an op or nested."""
    shape = (model.input_shape[0] or 4, settings.num_points, settings.channels)
    clouds = np.random.default_rng(0).uniform(-0.5, 0.5, shape).astype(np.float32)
    outputs = np.asarray(model(clouds, training=False), np.float64)
    return bool((outputs >= 0).all() and np.allclose(outputs.sum(axis=-1), 1, atol=0.01))
