"""The training loop, the same under TensorFlow and JAX: stock `model.fit`, resumed by epoch."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from pc_lnl.card import Card
from pc_lnl.config import Config
from pc_lnl.model_file import write_model
from pc_lnl.models import build_model
from pc_lnl.training import calibration
from pc_lnl.training.callbacks import Checkpoint, Progress, Reseed
from pc_lnl.training.recipe import class_weights, compile_trainer
from pc_lnl.training.run_folder import RunFolder

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Feed:
    """The data of a run.

    Attributes:
        batches: given a range of epochs, their `(clouds, labels)` batches, all full.
        labels: of the training clouds.
        validation: prepared clouds and their labels, if there are any.
    """

    batches: Callable[[range], Any]
    labels: np.ndarray
    validation: tuple[np.ndarray, np.ndarray] | None


def fit(
    run: RunFolder,
    config: Config,
    card: Card,
    feed: Feed,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> bool:
    """Trains from the last checkpoint, and writes the model unless a callback stops it early.

    Returns:
        Whether the run is finished.
    """
    recipe, classes = config.recipe, len(card.class_names)
    assert recipe.epochs is not None, "the recipe must be fitted to the data"
    epochs, steps = recipe.epochs, len(feed.labels) // recipe.batch_size
    build = functools.partial(
        build_model,
        num_classes=classes,
        channels=config.preparation.channels,
        **vars(config.network),
    )
    keras.utils.set_random_seed(recipe.seed)
    network = build()
    trainer = compile_trainer(network, recipe, config.preparation, epochs * steps)
    done = run.restore(trainer) // steps
    if done:
        log.info("resuming from epoch %d", done)
    else:
        _forget_initial_variances(network)
    if done < epochs:
        with contextlib.closing(Progress()) as progress:
            trainer.fit(
                feed.batches(range(done, epochs)),
                initial_epoch=done,
                epochs=epochs,
                steps_per_epoch=steps,
                class_weight=class_weights(feed.labels, classes) if recipe.balance else None,
                validation_data=feed.validation,
                validation_batch_size=recipe.batch_size,
                callbacks=[Reseed(recipe.seed), Checkpoint(run), progress, *callbacks],
                shuffle=False,
                verbose=0,
            )
    if int(trainer.optimizer.iterations.numpy()) < epochs * steps:
        return False

    if network.dtype_policy.name != "float32":
        network = _in_float32(network, build)
    if feed.validation and len(feed.validation[1]) >= calibration.MIN_CLOUDS:
        clouds, labels = feed.validation
        logits = network.predict(clouds, batch_size=recipe.batch_size, verbose=0)
        card = dataclasses.replace(card, temperature=calibration.fit_temperature(logits, labels))
    write_model(run.model, network, card)
    return True


def _forget_initial_variances(network: keras.Model) -> None:
    """Offsets have variances near 1e-4, which Keras's start of 1 would hide for a hundred steps."""
    for weight in network.non_trainable_weights:
        if weight.name == "moving_variance":
            weight.assign(np.zeros(weight.shape, weight.dtype))


def _in_float32(network: keras.Model, build: Callable[[], keras.Model]) -> keras.Model:
    """A saved model computes in float32, whatever it was trained in."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        copy = build()
    finally:
        keras.config.set_dtype_policy(policy)
    copy.set_weights(network.get_weights())
    return copy
