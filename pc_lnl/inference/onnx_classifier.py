"""A classifier's ONNX export, run in this process."""

from typing import Any

import numpy as np

from pc_lnl.inference.signature import SignaturePredictor
from pc_lnl.storage.card import Card


class OnnxClassifier(SignaturePredictor):
    """Predicts through an ONNX Runtime session."""

    def __init__(self, session: Any, card: Card) -> None:
        self._session, self.card = session, card

    def call(self, cloud: np.ndarray) -> dict[str, Any]:
        points = np.asarray(cloud, np.float64)[None]
        outputs = self._session.run(self.wanted, {"points": points})
        return {name: x[0] for name, x in zip(self.wanted, outputs, strict=True)}
