"""Runs a network on prepared clouds by whichever route is soonest done."""

import itertools
from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf

_BATCH = 16

_XLA_CLOUDS = 1024
"""XLA takes several seconds to compile, which only long jobs repay."""


class Inference:
    """Moves from an eager call to a graph to XLA as the work adds up, compiling each once."""

    def __init__(self, network: keras.Model, shape: tuple[int, int]) -> None:
        def forward(clouds: tf.Tensor) -> tf.Tensor:
            return tf.cast(network(clouds, training=False), tf.float32)

        self._eager = forward
        self._graph = tf.function(forward, [tf.TensorSpec((None, *shape))], autograph=False)
        self._xla = tf.function(
            forward, [tf.TensorSpec((_BATCH, *shape))], autograph=False, jit_compile=True
        )
        self._classes = network.output_shape[-1]
        self._count = 0

    def logits(self, clouds: Iterable[tf.Tensor]) -> np.ndarray:
        """Returns `(clouds, classes)`, holding only a bounded number of clouds at a time."""
        clouds = iter(clouds)
        results = [np.zeros((0, self._classes), np.float32)]
        while chunk := list(itertools.islice(clouds, _XLA_CLOUDS)):
            self._count += len(chunk)
            results += [self._run(chunk[i : i + _BATCH]) for i in range(0, len(chunk), _BATCH)]
        return np.concatenate(results)

    def _run(self, batch: list[tf.Tensor]) -> np.ndarray:
        if self._count >= _XLA_CLOUDS and 4 * len(batch) > _BATCH:
            padded = batch + batch[:1] * (_BATCH - len(batch))
            return np.asarray(self._xla(tf.stack(padded)))[: len(batch)]
        # Tracing takes longer than one eager call, which is all that a short command needs.
        route = self._eager if self._count == len(batch) else self._graph
        return np.asarray(route(tf.stack(batch)))
