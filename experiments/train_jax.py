"""Trains on prepared arrays with JAX alone, into a run folder that `pc-lnl` opens.

    python -m experiments.train_jax data/arrays.npz --out runs/paper --model paper --minutes 9

It stops before the time limit, after a whole epoch. The same command resumes.
"""

import os

os.environ["KERAS_BACKEND"] = "jax"

import argparse
import dataclasses
import logging
import math
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np

from experiments.arrays import Arrays
from pc_lnl.cli.options import given_settings
from pc_lnl.cli.parser import add_settings
from pc_lnl.config import NETWORKS, Config, Fast, Preparation, Recipe, fields_of
from pc_lnl.distribute.devices import Devices
from pc_lnl.storage.archive import read_model
from pc_lnl.storage.card import Card
from pc_lnl.tasks.classification import Classification
from pc_lnl.training.loop import Feed, fit
from pc_lnl.training.run_folder import RunFolder
from pc_lnl.training.teachers import blend, seen_by, teacher_files
from tfrecords_tools.errors import InputError
from tfrecords_tools.records.seen import Seen

# A GPU would round float32 products to 10 bits, which is too few to tell neighbours apart.
jax.config.update("jax_default_matmul_precision", "highest")


class TimeLimit(keras.callbacks.Callback):
    """Stops when another epoch would pass the deadline."""

    def __init__(self, deadline: float) -> None:
        super().__init__()
        self.deadline = deadline

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.start = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        now = time.monotonic()
        self.model.stop_training = now + (now - self.start) > self.deadline


def train(
    arrays: Arrays,
    out: Path,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    hold_out: Collection[str] = (),
    **options: Any,
) -> bool:
    """Returns whether the run is finished."""
    about, config = arrays.about, Config.from_options(options)
    if isinstance(config.network, Fast):
        pose = "principal" if config.recipe.orientation == "any" else about["pose"]
        config = Config.from_options({"pose": pose, **options})
    held = arrays.validation(config.recipe, hold_out)
    clouds, labels = arrays.clouds[~held], arrays.labels[~held]
    recipe, preparation = config.recipe.fitted(len(labels)), Preparation(**about["preparation"])
    recipe = dataclasses.replace(recipe, balance=bool(recipe.balance))
    config = Config(config.network, preparation, recipe, tuple(options))

    run, ids = RunFolder(out), np.array(about["ids"])
    splits = {"train": ids[~held].tolist(), "validation": ids[held].tolist()}
    run.begin(config, about["class_names"], about["data"], splits | {"test": about["test_ids"]})
    if run.model.exists():
        return True
    seen, targets = Seen.from_json(about["seen"]), labels
    if recipe.teacher:
        answers = [_answers(file, clouds, about) for file in teacher_files(recipe.teacher)]
        seen, targets = seen | seen_by(recipe.teacher), blend(labels, answers)

    def batches(epochs: range) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for epoch in epochs:
            order = np.random.default_rng([recipe.seed, epoch]).permutation(len(labels))
            whole = order[: len(order) // recipe.batch_size * recipe.batch_size]
            yield from (
                (clouds[rows], targets[rows]) for rows in whole.reshape(-1, recipe.batch_size)
            )

    card = Card(
        about["class_names"],
        preparation,
        seen=seen,
        network=config.network,
        overridden_formats=about["overridden_formats"],
    )
    task = Classification(config, len(card.class_names))
    validation = (arrays.clouds[held], arrays.labels[held]) if held.any() else None
    counts = np.bincount(labels, minlength=task.num_classes)
    feed = Feed(batches, len(labels), counts, validation, lambda count: arrays.outliers[:count])
    return bool(fit(run, task, card, feed, callbacks, Devices()))


def _answers(teacher: Path, clouds: np.ndarray, about: dict[str, Any]) -> np.ndarray:
    network, card = read_model(teacher)
    prepared_alike = card.preparation == Preparation(**about["preparation"])
    if card.class_names != about["class_names"] or not prepared_alike:
        raise InputError(f"{teacher} has other classes, or prepares its clouds in another way")
    network.jit_compile = True
    return np.asarray(keras.ops.softmax(network.predict(clouds, 64, 0) / card.temperature))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("arrays", type=Path, help="from experiments.arrays")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=math.inf)
    parser.add_argument("--hold-out", type=Path, help="a file of ids to validate on, a line each")
    add_settings(parser, *NETWORKS.values())
    add_settings(parser, Recipe, only=fields_of(Recipe).keys() - {"train_on_all"})
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pc_lnl").setLevel(logging.INFO)
    limit = TimeLimit(time.monotonic() + 60 * args.minutes)
    held = args.hold_out.read_text().splitlines() if args.hold_out else []
    try:
        finished = train(Arrays.read(args.arrays), args.out, [limit], held, **given_settings(args))
    except InputError as error:
        parser.exit(1, f"error: {error}\n")
    print(f"model saved in {args.out}" if finished else "stopped in time; repeat to resume")


if __name__ == "__main__":
    main()
