"""What the training loop asks of its devices, under any back end."""

import contextlib
from typing import Any

import numpy as np

from pc_lnl.config import Network


class Devices:
    """Where `fit` runs. These are the answers for a single device."""

    is_chief = True
    """Whether this process reads and writes the run folder."""

    def gain_from_mixed_precision(self, network: Network) -> bool:
        """Whether bfloat16 is known to train this network quicker here."""
        return False

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Where to make variables."""
        return contextlib.nullcontext()

    def share(self, arrays: tuple[np.ndarray, np.ndarray], batch_size: int) -> Any:
        """Clouds and labels in a form that Keras can distribute to these devices."""
        return arrays

    def from_chief(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """The chief's values, given arrays of the same shapes in every process."""
        return arrays
