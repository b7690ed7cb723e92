"""Temperature scaling, which undoes the flattening that label smoothing causes."""

import numpy as np

MIN_CLOUDS = 100
"""Fewer validation clouds than this say too little."""


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits, from 1/4 to 4, under which the labels are most likely."""

    def surprise(temperature: float) -> float:
        scaled = logits.astype(np.float64) / temperature
        own = scaled[np.arange(len(labels)), labels]
        return float(np.mean(np.logaddexp.reduce(scaled, axis=1) - own))

    return float(min(np.geomspace(0.25, 4, 201), key=surprise))
