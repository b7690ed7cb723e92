"""The training loop: stock `model.fit`, resumed by epoch, for any back end and any devices."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from pc_lnl.distribute.devices import Devices
from pc_lnl.storage.archive import write_model
from pc_lnl.storage.card import Card
from pc_lnl.tasks.task import Task
from pc_lnl.training.callbacks import Checkpoint, Progress, Reseed, state_variables
from pc_lnl.training.compilation import augmentations, compile_trainer
from pc_lnl.training.novelty import fit_novelty
from pc_lnl.training.run_folder import RunFolder
from pc_lnl.training.statistics import BATCHES, CLOUDS, SETTLING_STEPS, StatisticsMeter
from pc_lnl.training.transfer import take_backbone

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Feed:
    """The data of a run.

    Attributes:
        batches: given a range of epochs, their `(clouds, labels)` batches, all full.
        size: how many clouds an epoch has.
        counts: how many training labels each class has.
        validation: prepared clouds and their labels, if there are any.
        outliers: for objects, makes a given number of prepared clouds of no class.
    """

    batches: Callable[[range], Any]
    size: int
    counts: np.ndarray
    validation: tuple[np.ndarray, np.ndarray] | None
    outliers: Callable[[int], np.ndarray] | None = None


def fit(
    run: RunFolder,
    task: Task,
    card: Card,
    feed: Feed,
    callbacks: Sequence[keras.callbacks.Callback],
    devices: Devices,
) -> tuple[keras.Model, Card] | None:
    """Trains from the last checkpoint, and writes the model unless a callback stops it early.

    Returns:
        The calibrated model, if the run is finished.
    """
    recipe = task.config.recipe
    assert recipe.epochs is not None, "the recipe must be fitted to the data"
    epochs, steps = recipe.epochs, feed.size // recipe.batch_size
    mixed = recipe.mixed_precision
    mixed = devices.gain_from_mixed_precision(task.config.network) if mixed is None else mixed
    keras.utils.set_random_seed(recipe.seed)
    with devices.scope(), _policy("mixed_bfloat16" if mixed else "float32"):
        network = _frozen(task.build_network(), recipe.freeze)
        trainer = compile_trainer(task, network, epochs * steps, feed.counts)
    if recipe.init:
        card = take_backbone(network, card, recipe.init)
    if recipe.freeze:
        # A head has few steps, which would go into unlearning random answers.
        kernel = network.get_layer("logits").kernel
        kernel.assign(np.zeros(kernel.shape, kernel.dtype))
    # A saved model computes in float32 on one device, whatever it was trained on.
    with _policy("float32"):
        final = _frozen(task.build_network(), recipe.freeze)
        meter = StatisticsMeter([*augmentations(recipe, task.config.preparation.normals), final])

    def copy_to_final() -> None:
        final.set_weights(network.get_weights())
        if steps < SETTLING_STEPS:
            count = max(BATCHES, CLOUDS // recipe.batch_size)
            meter.measure(feed.batches(range(count)), recipe.seed, count)

    done = _restore(trainer, run, devices)
    if not done:
        copy_to_final()
        network.set_weights(final.get_weights())
    if done < epochs:
        checkpoint = Checkpoint(run if devices.is_chief else None)
        with devices.scope(), contextlib.closing(Progress()) as progress:
            history = trainer.fit(
                feed.batches(range(done, epochs)),
                initial_epoch=done,
                epochs=epochs,
                steps_per_epoch=steps,
                validation_data=feed.validation
                and devices.share(feed.validation, recipe.batch_size),
                validation_batch_size=recipe.batch_size,
                callbacks=[Reseed(recipe.seed), checkpoint, progress, *callbacks],
                shuffle=False,
                verbose=0,
            )
        if history.epoch[-1] + 1 < epochs:
            return None

    copy_to_final()
    _frozen(final, False)
    card = dataclasses.replace(card, temperature=task.temperature(final, feed.validation))
    if feed.outliers:
        held_out = feed.validation[0] if feed.validation else None
        novelty = fit_novelty(final, meter.stack[:-1], feed.batches, held_out, feed.outliers)
        card = dataclasses.replace(card, novelty=novelty)
    if devices.is_chief and not run.model.exists():
        write_model(run.model, final, card)
    return final, card


def _frozen(network: keras.Model, freeze: bool) -> keras.Model:
    """A frozen backbone keeps its weights and its batch statistics."""
    network.get_layer("backbone").trainable = not freeze
    return network


def _restore(trainer: keras.Model, run: RunFolder, devices: Devices) -> int:
    """Takes up the chief's checkpoint, if it has one, and returns how many epochs are done."""
    variables = state_variables(trainer)
    fresh = 0, [variable.numpy() for variable in variables.values()]
    done, state = (devices.is_chief and run.checkpoint(variables)) or fresh
    done = int(devices.from_chief([np.array(done)])[0])
    if done:
        log.info("resuming from epoch %d", done)
        for variable, value in zip(variables.values(), devices.from_chief(state), strict=True):
            variable.assign(value)
    return done


@contextlib.contextmanager
def _policy(name: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
