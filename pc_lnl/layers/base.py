"""What the layers share."""

from typing import Any

import keras

from pc_lnl.types import Shape

register = keras.saving.register_keras_serializable(package="pc_lnl")


class GeometryLayer(keras.layers.Layer):
    """A layer without weights whose inputs keep their precision under a mixed policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)


def positive(name: str, value: int) -> int:
    """Returns a count that is at least 1, or raises `ValueError`."""
    if value < 1:
        raise ValueError(f"`{name}` must be at least 1. Received: {name}={value}")
    return value


def channels(shape: Shape) -> int:
    """Returns the size of the last axis, which must be known when a layer is built."""
    if shape[-1] is None:
        raise ValueError(f"The last axis must have a fixed size. Received: shape={shape}")
    return shape[-1]
