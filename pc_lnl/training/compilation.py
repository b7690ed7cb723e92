"""Turns a `Recipe` into Keras objects: augmentation, optimizer and schedule."""

from typing import Any

import keras
import numpy as np

from pc_lnl import layers
from pc_lnl.config import Recipe
from pc_lnl.distribute.replicas import replica_count
from pc_lnl.tasks.task import Task
from pc_lnl.training.trainer import MixingTrainer, Trainer


def compile_trainer(
    task: Task, network: keras.Model, steps: int | None, counts: np.ndarray | None = None
) -> keras.Model:
    """Puts the augmentations in front of a network, compiled for `steps` steps of `fit`.

    Without `steps`, the learning rate is constant. Without the `counts` of each class's training
    labels, the loss does not weigh the classes.
    """
    recipe, preparation = task.config.recipe, task.config.preparation
    _forget_initial_variances(network)
    points = keras.Input((None, preparation.channels))
    stack = [points, *augmentations(recipe, preparation.normals), network]
    trainer = MixingTrainer(stack, recipe.mix) if recipe.mix else Trainer(stack)
    optimizer = _optimizer(network, recipe, _schedule(recipe, steps))
    xla = replica_count() == 1 and compiles_under_xla(network)
    trainer.compile(optimizer, task.loss(counts), metrics=task.metrics(), jit_compile=xla)
    trainer.optimizer.build(trainer.trainable_variables)
    return trainer


def compiles_under_xla(layer: keras.Layer) -> bool:
    """Whether all the layers of a model do."""
    return layer.supports_jit and all(map(compiles_under_xla, getattr(layer, "layers", ())))


def augmentations(recipe: Recipe, normals: bool) -> list[keras.Layer]:
    """Stretching comes first: along the axes of an aligned shape it keeps right angles."""
    relief = getattr(recipe, "relief", 0)
    steps = [
        (recipe.stretch > 1, layers.RandomStretch(recipe.stretch, normals)),
        (recipe.mirror, layers.RandomMirror(normals)),
        (recipe.shear, layers.RandomShear(recipe.shear, normals)),
        (relief, layers.RandomRelief(relief, normals)),
        (recipe.turn, layers.RandomTurn(recipe.turn, normals)),
        (recipe.scan_flaws, layers.RandomOcclusion(recipe.scan_flaws)),
        (recipe.scan_flaws, layers.RandomClutter(recipe.scan_flaws)),
        (recipe.scan_flaws, layers.RandomRangeNoise(recipe.scan_flaws)),
        (recipe.sparse_scans, layers.RandomScan(recipe.sparse_scans)),
        (recipe.orientation == "any", layers.RandomRotation(normals)),
        (recipe.shift, layers.RandomShift(recipe.shift)),
        (recipe.jitter, layers.RandomJitter(recipe.jitter)),
    ]
    return [layer for wanted, layer in steps if wanted]


def _forget_initial_variances(network: keras.Model) -> None:
    """Offsets have variances near 1e-4, which a start of 1 would hide for a hundred steps."""
    for weight in network.non_trainable_weights:
        if weight.name == "moving_variance":
            weight.assign(np.zeros(weight.shape, weight.dtype))


def _schedule(recipe: Recipe, steps: int | None) -> Any:
    if steps is None:
        return recipe.learning_rate
    warmup = int(steps * recipe.warmup_share)
    return keras.optimizers.schedules.CosineDecay(
        initial_learning_rate=0.0 if warmup else recipe.learning_rate,
        decay_steps=steps - warmup,
        alpha=recipe.final_rate_share,
        warmup_target=recipe.learning_rate if warmup else None,
        warmup_steps=warmup,
    )


def _optimizer(network: keras.Model, recipe: Recipe, schedule: Any) -> keras.Optimizer:
    name = "optimizer"  # checkpoints hold it, and Keras would number each new one
    if recipe.optimizer == "sgd":
        # The papers add the decay to every gradient; Keras's `weight_decay` would bypass momentum.
        for weight in network.trainable_weights:
            weight.regularizer = keras.regularizers.L2(recipe.weight_decay / 2)
        return keras.optimizers.SGD(schedule, momentum=0.9, name=name)
    if recipe.optimizer == "muon":
        # Vectors and the last layer take Adam's steps, without decay.
        return keras.optimizers.Muon(
            schedule,
            weight_decay=recipe.weight_decay,
            adam_weight_decay=None,
            exclude_layers=["logits"],
            name=name,
        )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=recipe.weight_decay, name=name)
    optimizer.exclude_from_weight_decay([w for w in network.trainable_weights if w.ndim < 2])
    return optimizer
