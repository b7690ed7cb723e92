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
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from experiments.arrays import read_arrays
from pc_lnl.cli.options import given_settings
from pc_lnl.cli.parser import add_settings
from pc_lnl.config import NETWORKS, Config, Fast, Recipe, fields_of
from pc_lnl.distribute.devices import Devices
from pc_lnl.storage.card import Card
from pc_lnl.tasks.classification import Classification
from pc_lnl.training.loop import Feed, fit
from pc_lnl.training.run_folder import RunFolder
from tfrecords_tools.errors import InputError
from tfrecords_tools.records.seen import Seen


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


def train(arrays: Path, out: Path, minutes: float, **options: Any) -> bool:
    """Returns whether the run is finished."""
    limit = TimeLimit(time.monotonic() + 60 * minutes)
    about, splits = read_arrays(arrays)
    clouds, labels = splits["train"]
    fixed = {**about["preparation"], "validation_share": about["validation_share"]}
    if isinstance(Config.from_options(options).network, Fast):
        options = {"pose": about["pose"], **options}
    config = Config.from_options(options | fixed)
    recipe = config.recipe.fitted(len(labels))
    config = dataclasses.replace(config, recipe=recipe, given=tuple(options))

    def batches(epochs: range) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for epoch in epochs:
            order = np.random.default_rng([recipe.seed, epoch]).permutation(len(labels))
            whole = order[: len(order) // recipe.batch_size * recipe.batch_size]
            yield from (
                (clouds[rows], labels[rows]) for rows in whole.reshape(-1, recipe.batch_size)
            )

    run = RunFolder(out)
    run.begin(config, about["class_names"], about["data"], about["ids"])
    card = Card(
        about["class_names"],
        config.preparation,
        seen=Seen.from_json(about["seen"]),
        network=config.network,
        overridden_formats=about["overridden_formats"],
    )
    task = Classification(config, len(card.class_names))
    feed = Feed(
        batches,
        len(labels),
        np.bincount(labels, minlength=task.num_classes),
        splits.get("validation"),
    )
    return run.model.exists() or bool(fit(run, task, card, feed, [limit], Devices()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("arrays", type=Path, help="from experiments.arrays")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=math.inf)
    add_settings(parser, *NETWORKS.values())
    add_settings(parser, Recipe, only=fields_of(Recipe).keys() - {"validation_share", "teacher"})
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pc_lnl").setLevel(logging.INFO)
    try:
        finished = train(args.arrays, args.out, args.minutes, **given_settings(args))
    except InputError as error:
        parser.exit(1, f"error: {error}\n")
    print(f"model saved in {args.out}" if finished else "stopped in time; repeat to resume")


if __name__ == "__main__":
    main()
