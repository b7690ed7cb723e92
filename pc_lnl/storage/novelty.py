"""What a model keeps of its training clouds, by which it tells an object of another kind."""

import base64
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from pc_lnl.types import Tensor

UNKNOWN = "unknown"

THRESHOLD = 1.0
"""An object whose novelty is above this is of an unknown kind."""


def unknown_label(class_names: Sequence[str]) -> str:
    """`unknown`, with question marks for as long as that is the name of a class."""
    label, taken = UNKNOWN, {name.strip().casefold() for name in class_names}
    while label in taken:
        label += "?"
    return label


def unit(descriptors: Tensor, ops: Any = np) -> Tensor:
    """Scales each row to length 1. `ops` is NumPy or `keras.ops`."""
    return descriptors / ops.sqrt(ops.sum(descriptors * descriptors, -1, keepdims=True) + 1e-12)


@dataclasses.dataclass(frozen=True)
class Novelty:
    """Two tests of a shape descriptor. Each gives 1 at its threshold, and the higher one counts.

    Attributes:
        prototypes: typical descriptors of each class, as rows of int8 in Base64.
        reach: the cosine distance from the nearest prototype up to which an object is known.
        weights, bias: of a linear score that is high for shapeless clouds and for terrain.
    """

    prototypes: str = dataclasses.field(repr=False)
    reach: float
    weights: Sequence[float] = dataclasses.field(repr=False)
    bias: float

    @classmethod
    def of(cls, prototypes: np.ndarray, reach: float, weights: np.ndarray, bias: float) -> Self:
        """Rounds the arrays to their stored form."""
        rows = np.round(127 * prototypes / (np.abs(prototypes).max(1, keepdims=True) + 1e-12))
        text = base64.b64encode(rows.astype(np.int8).tobytes()).decode()
        return cls(text, float(reach), np.round(weights.astype(float), 5).tolist(), float(bias))

    def score(self, descriptors: Tensor, ops: Any = np) -> Tensor:
        """The novelty of each row. `ops` is NumPy or `keras.ops`."""
        rows = unit(descriptors, ops)
        distances = 1 - ops.max(ops.matmul(rows, self._directions), axis=-1)
        shapeless = ops.sum(rows * np.asarray(self.weights, np.float32), axis=-1) + self.bias
        return ops.maximum(distances / self.reach, shapeless)

    @functools.cached_property
    def _directions(self) -> np.ndarray:
        rows = np.frombuffer(base64.b64decode(self.prototypes), np.int8)
        return np.asarray(unit(rows.reshape(-1, len(self.weights)).astype(np.float32)).T)
