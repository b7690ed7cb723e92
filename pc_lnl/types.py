"""Names for what Keras leaves untyped."""

from typing import Any

type Tensor = Any
type Shape = tuple[int | None, ...]
