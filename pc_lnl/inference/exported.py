"""An export, loaded in this process."""

import contextlib
import glob
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pc_lnl.inference.batching import full_precision
from pc_lnl.inference.scenes import ScenePredictor
from pc_lnl.inference.signature import SignaturePredictor
from pc_lnl.storage.card import FILE_NAME, Card
from pc_lnl.storage.paths import EXTRA_ASSETS
from tfrecords_tools.errors import as_input_error


def load_export(version: Path) -> "Exported | ExportedSegmenter":
    """Opens a version of either task."""
    with as_input_error(version, "is not a readable pc-lnl export"):
        card = Card.from_json((version / EXTRA_ASSETS / FILE_NAME).read_bytes())
        with plain_path(version) as folder:
            loaded = tf.saved_model.load(str(folder))
    return (ExportedSegmenter if card.codes else Exported)(loaded, card)


class ExportedSegmenter(ScenePredictor):
    """Labels a scene through a version's `window` signature."""

    def __init__(self, loaded: Any, card: Card) -> None:
        self._loaded, self.card = loaded, card

    def call(self, window: np.ndarray, corner: np.ndarray) -> np.ndarray:
        inputs = {"points": tf.constant(window), "corner": tf.constant(corner)}
        return np.asarray(self._loaded.signatures["window"](**inputs)["probabilities"])


class Exported(SignaturePredictor):
    """Predicts through a version's default signature."""

    def __init__(self, loaded: Any, card: Card) -> None:
        self._loaded, self.card = loaded, card

    def call(self, cloud: np.ndarray) -> dict[str, Any]:
        with full_precision():
            outputs = self._loaded.signatures["serving_default"](points=tf.constant(cloud[None]))
        return {name: np.asarray(outputs[name][0]) for name in self.wanted}


@contextlib.contextmanager
def plain_path(folder: Path) -> Iterator[Path]:
    """The folder or, since TensorFlow takes a path with `[`, `*` or `?` for a pattern, a copy."""
    if glob.escape(str(folder)) == str(folder):
        yield folder
    else:
        with tempfile.TemporaryDirectory() as scratch:
            yield shutil.copytree(folder, Path(scratch, "copy"))
