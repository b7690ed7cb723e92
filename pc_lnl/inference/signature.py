"""Predicts through an export's default signature, wherever that runs."""

import abc
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pc_lnl.inference.predictor import Outputs, Predictor


class SignaturePredictor(Predictor):
    """Sends one cloud at a time, so that one which the graph refuses costs only its own answer."""

    @abc.abstractmethod
    def call(self, cloud: np.ndarray) -> Mapping[str, Any]:
        """One raw cloud's `wanted` outputs. Raises an error that quotes any failed assertion."""

    @property
    def wanted(self) -> list[str]:
        """The names of the outputs that are read."""
        return ["probabilities", "novelty"] if self.card.novelty else ["probabilities"]

    def predict_raw(self, clouds: Iterable[np.ndarray]) -> Outputs:
        answers, refusals, size = [], {}, len(self.class_names)
        for i, cloud in enumerate(clouds):
            try:
                answers.append(self.call(cloud))
            except Exception as error:
                if not (failed := re.search(r"assertion failed: \[(.*?)\]", str(error))):
                    raise
                answers.append({"probabilities": np.full(size, np.nan), "novelty": np.nan})
                refusals[i] = failed[1]
        rows = np.reshape([answer["probabilities"] for answer in answers], (-1, size))
        novelty = np.array([x["novelty"] for x in answers]) if self.card.novelty else None
        return Outputs(rows, refusals, novelty)
