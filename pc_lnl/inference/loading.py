"""Loads a saved Keras network with its card."""

import keras

from pc_lnl.inference.classifier import Classifier
from pc_lnl.inference.onnx_session import is_onnx
from pc_lnl.inference.segmenter import Segmenter
from pc_lnl.storage.archive import read_model
from pc_lnl.storage.card import Card
from pc_lnl.storage.paths import model_file
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike

type Trained = Classifier | Segmenter

_CLASSES: dict[str, type[Trained]] = {"classification": Classifier, "segmentation": Segmenter}


def load(model: PathLike) -> Trained:
    """Loads a shipped model by its name, a run folder's final model, or a saved one.

    >>> pc_lnl.load("modelnet40").predict("chair.off")

    Returns:
        A `Classifier` or, for a model of scenes such as `"aerial"`, a `Segmenter`.
    """
    if is_onnx(model):
        raise InputError(
            f"{model}: an ONNX file is for predict, segment, evaluate and pc_lnl.load_any; "
            "give the model that it was exported from"
        )
    return from_card(*read_model(model_file(model)))


def load_classifier(model: PathLike) -> Classifier:
    """As `load`, for a model that must classify objects."""
    if not isinstance(loaded := load(model), Classifier):
        raise InputError(f"{model} labels the points of scenes, and a classifier is needed")
    return loaded


def from_card(network: keras.Model, card: Card) -> Trained:
    """The network as a model of the card's task."""
    return _CLASSES[card.task].from_card(network, card)
