"""Compares the switches and recipes of `accurate` on validation clouds, with the JAX trainer.

    python -m experiments.choices data/arrays.npz [--rows plain fusion] [--jobs 6]

The arrays hold no test cloud. Each finished run goes into results/choices.json, and the same
command resumes.
"""

import os

os.environ["KERAS_BACKEND"] = "jax"

import argparse
import functools
import multiprocessing
from pathlib import Path
from typing import Any

import keras
import numpy as np

from experiments import record, train_jax
from experiments.arrays import Arrays
from pc_lnl.config import Recipe
from pc_lnl.storage.archive import read_model
from pc_lnl.training.run_folder import RunFolder

COMMON: dict[str, Any] = {
    "model": "accurate",
    "centres": 128,
    "epochs": 40,
    "batch_size": 256,
    "learning_rate": 8e-3,
    "stretch": 1.35,
    "shift": 0.05,
    "mirror": True,
    "mixed_precision": True,
    "validation_share": 0.11,
}
SEEDS = (1, 2, 3)
ROWS: dict[str, dict[str, Any]] = {
    "plain": {},
    "non_local": {"non_local": True},
    "fusion": {"fusion": True},
    "mix": {"mix": 0.5},
    "no_drop_path": {"drop_path": 0.0},
    "teacher": {},
}
"""The teacher is the plain run of the same seed, which holds out the same clouds."""


class WeightAverage(keras.callbacks.Callback):
    """Collects the network's weights after each epoch of the last quarter."""

    def __init__(self) -> None:
        super().__init__()
        self.collected: list[list[np.ndarray]] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch >= 0.75 * self.params["epochs"]:
            self.collected.append(self.model.layers[-1].get_weights())

    def mean(self) -> list[np.ndarray]:
        """Of each weight."""
        return [np.mean(values, axis=0) for values in zip(*self.collected, strict=True)]


def scores(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """OA, mAcc and the negative log-likelihood, which is the steadiest of the three."""
    right = logits.argmax(axis=1) == labels
    likelihoods = np.asarray(keras.ops.log_softmax(logits))[np.arange(len(labels)), labels]
    return {
        "oa": float(right.mean()),
        "macc": float(np.mean([right[labels == label].mean() for label in np.unique(labels)])),
        "nll": float(-likelihoods.mean()),
        "count": len(labels),
    }


def run(file: Path, runs: Path, job: tuple[str, int]) -> dict[str, dict[str, Any]]:
    """Trains a row with a seed, and scores it. A plain run also scores its averaged weights."""
    (row, seed), arrays, average = job, Arrays.read(file), WeightAverage()
    settings = COMMON | ROWS[row] | {"seed": seed}
    teacher = {"teacher": str(runs / f"plain_{seed}")} if row == "teacher" else {}
    out = runs / f"{row}_{seed}"
    train_jax.train(arrays, out, [average], (), **settings, **teacher)
    network, card = read_model(RunFolder(out).model)
    network.jit_compile, held = True, arrays.validation(Recipe.among(settings))

    def figures() -> dict[str, Any]:
        logits = network.predict(arrays.clouds[held], settings["batch_size"], 0) / card.temperature
        return {**scores(logits, arrays.labels[held]), "settings": settings, **record.provenance()}

    results = {out.name: figures()}
    if row == "plain" and len(average.collected) == settings["epochs"] // 4:
        network.set_weights(average.mean())
        results[f"weight_average_{seed}"] = figures()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("arrays", type=Path, help="from experiments.arrays")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="run only these")
    parser.add_argument("--runs", type=Path, default=Path("runs/choices"))
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, to keep a GPU busy")
    args = parser.parse_args()
    file = record.RESULTS / "choices.json"
    done = record.read(file)
    jobs = [(row, seed) for row in args.rows for seed in SEEDS if f"{row}_{seed}" not in done]
    students = [job for job in jobs if job[0] == "teacher"]
    with multiprocessing.get_context("spawn").Pool(args.jobs, maxtasksperchild=1) as pool:
        for stage in ([job for job in jobs if job not in students], students):
            for results in pool.imap_unordered(
                functools.partial(run, args.arrays, args.runs), stage
            ):
                for name, figures in results.items():
                    record.add(file, name, figures)


if __name__ == "__main__":
    main()
