"""What happens around each epoch."""

import datetime
import logging
import time
from typing import Any

import keras
import numpy as np

from pc_lnl.training.run_folder import RunFolder
from tfrecords_tools.errors import InputError
from tfrecords_tools.progress import progress_bar

log = logging.getLogger(__name__)

METRIC_TITLES = {"oa": "OA", "macc": "mAcc", "miou": "mIoU"}


class Reseed(keras.callbacks.Callback):
    """Derives dropout and augmentation from (seed, epoch), which the layers vary by replica."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        reseed(self.model, [self.seed, epoch])


def reseed(model: keras.Model, seeds: list[int]) -> None:
    """Gives each of a model's seed generators a state that depends on `seeds` alone."""
    random = np.random.default_rng(seeds)
    others = {id(x) for x in (*model.weights, *model.metrics_variables)}
    for variable in model.variables:
        if id(variable) not in others:  # only the generators' states are left
            variable.assign(random.integers(2**30, size=2).astype(variable.dtype))


class Checkpoint(keras.callbacks.Callback):
    """Saves every epoch to any run folder, unless the loss or a weight is not finite."""

    def __init__(self, run: RunFolder | None) -> None:
        super().__init__()
        self.run = run

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        state = {name: x.numpy() for name, x in state_variables(self.model).items()}
        if not all(np.isfinite(x).all() for x in (logs["loss"], *state.values())):
            raise InputError(
                f"training diverged in epoch {epoch + 1}, with a loss of {logs['loss']:.4g}; "
                "train in a new folder with a lower --learning-rate"
            )
        if self.run:
            self.run.save_epoch(epoch + 1, state, {name: float(x) for name, x in logs.items()})


def state_variables(trainer: keras.Model) -> dict[str, keras.Variable]:
    """What a checkpoint holds: the weights and the optimizer's state, by their paths."""
    return {x.path: x for x in (*trainer.weights, *trainer.optimizer.variables)}


class StopAfter(keras.callbacks.Callback):
    """Leaves a run unfinished after an epoch, counted from 1."""

    def __init__(self, epoch: int) -> None:
        super().__init__()
        self.epoch = epoch

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.model.stop_training = epoch + 1 >= self.epoch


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
            shown = (key for key in METRIC_TITLES if prefix + key in logs)
            if figures := [f"{METRIC_TITLES[key]} {logs[prefix + key]:.1%}" for key in shown]:
                parts.append(" ".join([title, *figures]))
        steps_left = (self.params["epochs"] - epoch - 1) * self.params["steps"]
        if self.start is not None and self.steps and steps_left:
            seconds = (time.monotonic() - self.start) / self.steps * steps_left
            parts.append(f"{datetime.timedelta(seconds=round(seconds))} left")
        log.info("  ".join(parts))

    def close(self) -> None:
        """Gives the terminal its cursor back, however training ended."""
        if hasattr(self, "bar"):
            self.bar.stop()
