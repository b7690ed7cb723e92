"""What happens around each epoch."""

import datetime
import logging
import math
import time
from typing import Any

import keras
import numpy as np

from pc_lnl.training.run_folder import RunFolder
from tfrecords_tools.errors import InputError
from tfrecords_tools.progress import progress_bar

log = logging.getLogger(__name__)


class Reseed(keras.callbacks.Callback):
    """Derives dropout and augmentation from (seed, epoch): checkpoints hold no random state."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        random = np.random.default_rng([self.seed, epoch])
        for variable in self.model.variables:
            if variable.name == "seed_generator_state":
                variable.assign(random.integers(2**30, size=2).astype(variable.dtype))


class Checkpoint(keras.callbacks.Callback):
    """Saves every epoch, unless its loss is not finite."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__()
        self.run = run

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            raise InputError(
                f"the loss became {logs['loss']} in epoch {epoch + 1}; "
                "train again with a lower --learning-rate"
            )
        self.run.save_epoch(self.model, epoch, {name: float(x) for name, x in logs.items()})


class Progress(keras.callbacks.Callback):
    """Shows a bar on a terminal, and logs each epoch with the time left."""

    def on_train_begin(self, logs: Any = None) -> None:
        self.bar = progress_bar()
        self.task = self.bar.add_task("compiling", total=self.params["steps"])
        self.start: float | None = None
        self.steps = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.title = f"epoch {epoch + 1}/{self.params['epochs']}"
        self.bar.reset(self.task)
        self.bar.start()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # The first step includes compilation, and says nothing of the pace.
        if self.start is None:
            self.start = time.monotonic()
        else:
            self.steps += 1
        self.bar.update(self.task, completed=batch + 1, description=self.title)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.bar.stop()
        parts = [self.title, f"loss {logs['loss']:.3f}"]
        for title, prefix in (("train", ""), ("validation", "val_")):
            if f"{prefix}oa" in logs:
                parts.append(
                    f"{title} OA {logs[prefix + 'oa']:.1%} mAcc {logs[prefix + 'macc']:.1%}"
                )
        steps_left = (self.params["epochs"] - epoch - 1) * self.params["steps"]
        if self.start is not None and self.steps and steps_left:
            seconds = (time.monotonic() - self.start) / self.steps * steps_left
            parts.append(f"{datetime.timedelta(seconds=round(seconds))} left")
        log.info("  ".join(parts))

    def close(self) -> None:
        """Gives the terminal its cursor back, however training ended."""
        if hasattr(self, "bar"):
            self.bar.stop()
