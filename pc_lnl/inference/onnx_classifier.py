"""A classifier's ONNX export, run in this process."""

from typing import Any

import numpy as np

from pc_lnl.inference.signature import SignaturePredictor
from pc_lnl.storage.card import Card


class OnnxClassifier(SignaturePredictor):
    """Predicts through an ONNX Runtime session."""

    def __init__(self, session: Any, card: Card) -> None:
        self._session, self.card = session, card

    def call(self, cloud: np.ndarray) -> np.ndarray:
        points = np.asarray(cloud, np.float64)[None]
        return self._session.run(["probabilities"], {"points": points})[0][0]
