"""Opens a model in any form that can answer, and imports only the runtime that the form needs."""

from pathlib import Path
from typing import TYPE_CHECKING

from pc_lnl.inference.onnx_classifier import OnnxClassifier
from pc_lnl.inference.onnx_session import is_onnx, open_session
from pc_lnl.inference.predictor import Predictor
from pc_lnl.storage.paths import newest_version
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike

if TYPE_CHECKING:
    from pc_lnl.inference.scenes import ScenePredictor


def load_any(model: PathLike) -> "Predictor | ScenePredictor":
    """As `load`, but also opens an export: an `.onnx` file, or a SavedModel's folder.

    >>> pc_lnl.load_any("model.onnx").predict("chair.off")

    Returns:
        A model with `predict` and `class_names`. An ONNX classifier does not import TensorFlow.
    """
    if is_onnx(model):
        session, card = open_session(model)
        if not card.codes:
            return OnnxClassifier(session, card)
        from pc_lnl.inference.onnx_segmenter import OnnxSegmenter

        return OnnxSegmenter(session, card)
    from pc_lnl.inference.exported import load_export
    from pc_lnl.inference.loading import load

    version = newest_version(Path(model))
    return load_export(version) if version else load(model)


def load_for_objects(model: PathLike) -> Predictor:
    """As `load_any`, for a model that must classify objects."""
    if not isinstance(loaded := load_any(model), Predictor):
        raise InputError(f"{model} labels the points of scenes; use it with pc-lnl segment")
    return loaded


def load_for_scenes(model: PathLike) -> "ScenePredictor":
    """As `load_any`, for a model that must label scenes."""
    if isinstance(loaded := load_any(model), Predictor):
        raise InputError(f"{model} classifies whole objects; use it with pc-lnl predict")
    return loaded
