"""The devices and processes that a run trains on, as a `tf.distribute` strategy."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf

from pc_lnl.config import Accurate, Network
from pc_lnl.distribute.devices import Devices
from pc_lnl.distribute.replicas import worker_count
from tfrecords_tools.errors import InputError, as_input_error

_MAX_REPLICAS = 64
_CPU_INFO = Path("/proc/cpuinfo")


class Cluster(Devices):
    """One device, several mirrored ones, or those of several machines."""

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy
        self.replicas = strategy.num_replicas_in_sync
        with self.scope():
            self.workers = worker_count()
        self.is_chief = bool(strategy.extended.should_checkpoint) if self.workers > 1 else True
        gpus = tf.config.get_visible_devices("GPU")
        self._kind = "GPU" if gpus else "CPU"

    @classmethod
    def join(cls, replicas: int | None = None) -> Self:
        """The machines in `TF_CONFIG` or else `replicas` devices, by default all visible GPUs.

        TensorFlow must not have run anything yet, if it is to join machines or split the CPU.
        """
        if tf.distribute.has_strategy():
            raise InputError("training makes its own strategy; call it outside a scope")
        if os.environ.get("TF_CONFIG"):
            if replicas is not None:
                raise InputError("with TF_CONFIG every visible device trains; leave out --replicas")
            return cls(_across_machines())
        names = _device_names(replicas)
        if len(names) < 2:
            return cls(tf.distribute.get_strategy())
        return cls(_mirrored(*names))

    def __str__(self) -> str:
        if self.replicas == 1:
            return f"the {self._kind}"
        where = f" in {self.workers} workers" if self.workers > 1 else ""
        return f"{self.replicas} {self._kind} replicas{where}"

    def gain_from_mixed_precision(self, network: Network) -> bool:
        if gpus := tf.config.get_visible_devices("GPU"):
            return all(map(_has_bfloat16, gpus))
        # On a CPU the other networks spend as long on converting as their products save.
        suits = isinstance(network, Accurate) and self.replicas == 1
        return suits and _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text()

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.strategy.scope() if self.replicas > 1 else super().scope()

    def share(self, arrays: tuple[np.ndarray, np.ndarray], batch_size: int) -> tf.data.Dataset:
        return distributable(tf.data.Dataset.from_tensor_slices(arrays).batch(batch_size))

    def from_chief(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        if self.workers == 1:
            return arrays
        flat = np.concatenate([np.ravel(array) for array in arrays], dtype=np.float64)
        parts = np.split(self._of_each(flat)[0], np.cumsum([array.size for array in arrays])[:-1])
        return [p.reshape(a.shape).astype(a.dtype) for p, a in zip(parts, arrays, strict=True)]

    def require_agreement(self, description: object) -> None:
        """Refuses workers that describe their run differently, which would train on regardless."""
        if self.workers > 1:
            digest = hashlib.blake2b(ascii(description).encode()).digest()
            if np.ptp(self._of_each(np.array(list(digest), np.float64)), axis=0).any():
                raise InputError("the workers' data or settings differ; give all one command")

    @contextlib.contextmanager
    def failures(self) -> Iterator[None]:
        """Names the cause when memory, the disk or another worker gives out."""
        try:
            yield
        except tf.errors.ResourceExhaustedError as error:
            raise InputError(
                "out of memory or disk space; free some, or train with a smaller --batch-size"
            ) from error
        except tf.errors.OpError as error:
            if self.workers == 1:
                raise
            raise InputError(
                f"another worker stopped ({type(error).__name__}); "
                "repeat the command on all of them to resume"
            ) from error

    def _of_each(self, values: np.ndarray) -> np.ndarray:
        """Every replica's values, a row each, the chief's first."""
        own = self.strategy.experimental_distribute_values_from_function(
            lambda _: tf.constant(values[None])
        )
        return np.asarray(self.strategy.gather(own, axis=0))


def distributable(batches: tf.data.Dataset) -> tf.data.Dataset:
    """Sets the options under which a strategy shares out the batches."""
    options = tf.data.Options()
    # Each worker takes its part of every batch, so the batches are those of one machine.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    # Closing a distributed iterator waits for the autotuner to wake, for up to a minute.
    options.autotune.enabled = False
    return batches.with_options(options)


@functools.cache
def _mirrored(*devices: str) -> tf.distribute.Strategy:
    """A second strategy on the same devices would number its collective ops as the first did."""
    # Logical CPUs share their memory, so plain sums do what a ring of messages would.
    sums = tf.distribute.ReductionToOneDevice() if "CPU" in devices[0] else None
    return tf.distribute.MirroredStrategy(devices, sums)


@functools.cache
def _across_machines() -> tf.distribute.Strategy:
    with as_input_error("TF_CONFIG", "gives no cluster that this process can join"):
        return tf.distribute.MultiWorkerMirroredStrategy()


def _device_names(replicas: int | None) -> list[str]:
    if replicas is not None and not 1 <= replicas <= _MAX_REPLICAS:
        raise InputError(f"replicas must be from 1 to {_MAX_REPLICAS}, not {replicas}")
    kind = "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
    if kind == "CPU":
        replicas = replicas or 1
        if replicas > 1:
            # Once TensorFlow has started it keeps its devices, which are counted below.
            with contextlib.suppress(RuntimeError):
                tf.config.set_logical_device_configuration(
                    tf.config.list_physical_devices("CPU")[0],
                    [tf.config.LogicalDeviceConfiguration()] * replicas,
                )
    names = [device.name for device in tf.config.list_logical_devices(kind)]
    if len(names) < (replicas or 1):
        raise InputError(f"{replicas} replicas need as many {kind} devices; there are {len(names)}")
    return names[:replicas]


def _has_bfloat16(gpu: tf.config.PhysicalDevice) -> bool:
    details = tf.config.experimental.get_device_details(gpu)
    return bool(details.get("compute_capability", (0, 0)) >= (8, 0))
