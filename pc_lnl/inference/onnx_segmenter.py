"""A segmenter's ONNX export, run in this process."""

from typing import Any

import numpy as np

from pc_lnl.inference.scenes import ScenePredictor
from pc_lnl.models.pyramid import TOP_CELL
from pc_lnl.storage.card import Card
from tfrecords_tools.conventions import ROTATIONS_TO_Z

_ANCHOR_CELLS = 16 * TOP_CELL
"""A whole number of the largest cells, and farther than any cell looks for its neighbours."""


class OnnxSegmenter(ScenePredictor):
    """Labels a scene's windows through an ONNX Runtime session."""

    def __init__(self, session: Any, card: Card) -> None:
        self._session, self.card = session, card

    def call(self, window: np.ndarray, corner: np.ndarray) -> np.ndarray:
        settings = self.preparation
        assert settings.cell_size, "a trained model has a cell size"
        # The graph starts its grid at the lowest corner of the points. One more point, far below
        # the others on every axis, makes that the grid of the whole scene.
        points = np.vstack([window, np.zeros(window.shape[1])])
        points[-1, :3] = corner - _ANCHOR_CELLS * settings.cell_size
        # The graph takes the up axis of the training files.
        for start in range(0, 3 + 3 * settings.normals, 3):
            points[:, start : start + 3] @= np.transpose(ROTATIONS_TO_Z[settings.up])
        return self._session.run(["probabilities"], {"points": points[None]})[0][0, :-1]
