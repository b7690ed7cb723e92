"""Opens a model in any of the forms in which it is kept."""

from pathlib import Path
from typing import TypeAlias

import keras

from pc_lnl.inference.classifier import Classifier
from pc_lnl.inference.exported import load_export
from pc_lnl.inference.predictor import Predictor
from pc_lnl.inference.scenes import ScenePredictor
from pc_lnl.inference.segmenter import Segmenter
from pc_lnl.storage.archive import read_model
from pc_lnl.storage.card import Card
from pc_lnl.storage.paths import model_file, newest_version
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike

Trained: TypeAlias = Classifier | Segmenter

_CLASSES: dict[str, type[Trained]] = {"classification": Classifier, "segmentation": Segmenter}


def load(model: PathLike) -> Trained:
    """Loads a shipped model by its name, a run folder's final model, or a saved one.

    >>> pc_lnl.load("modelnet40").predict("chair.off")

    Returns:
        A `Classifier` or, for a model of scenes such as `"aerial"`, a `Segmenter`.
    """
    return from_card(*read_model(model_file(model)))


def load_classifier(model: PathLike) -> Classifier:
    """As `load`, for a model that must classify objects."""
    if not isinstance(loaded := load(model), Classifier):
        raise InputError(f"{model} labels the points of scenes, and a classifier is needed")
    return loaded


def from_card(network: keras.Model, card: Card) -> Trained:
    """The network as a model of the card's task."""
    return _CLASSES[card.task].from_card(network, card)


def load_any(model: PathLike) -> Predictor | ScenePredictor:
    """As `load`, but also opens an export."""
    version = newest_version(Path(model))
    return load_export(version) if version else load(model)


def load_for_objects(model: PathLike) -> Predictor:
    """As `load_any`, for a model that must classify objects."""
    if not isinstance(loaded := load_any(model), Predictor):
        raise InputError(f"{model} labels the points of scenes; use it with pc-lnl segment")
    return loaded


def load_for_scenes(model: PathLike) -> ScenePredictor:
    """As `load_any`, for a model that must label scenes."""
    if not isinstance(loaded := load_any(model), ScenePredictor):
        raise InputError(f"{model} classifies whole objects; use it with pc-lnl predict")
    return loaded
