"""Trains a classifier into a run folder."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import keras
import tensorflow as tf

from pc_lnl.card import Card
from pc_lnl.classifier import Classifier
from pc_lnl.config import Config
from pc_lnl.loading import load
from pc_lnl.training.fitting import Feed, fit
from pc_lnl.training.partition import Partition
from pc_lnl.training.pipeline import Epochs, prepared_arrays
from pc_lnl.training.plan import resolve
from pc_lnl.training.run_folder import RunFolder
from tfrecords_tools.conversion import open_data
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.records import Records

log = logging.getLogger(__name__)


def train(
    data: PathLike | Records, out: PathLike, skip_bad: bool = False, **options: Any
) -> Classifier:
    """Trains, or resumes the same run, and returns the final model.

    Args:
        data: a converted folder, a built-in set's name, or any source.
        out: the run folder.
        skip_bad: whether to leave out a source's unreadable files instead of refusing.
        **options: settings from `pc_lnl.config`, such as `model`, `epochs` and `up`.
    """
    config = Config.from_options(options)
    RunFolder.require_usable(Path(out))
    records = open_data(data, options.get("up"), options.get("columns"), skip_bad)
    return train_on(records, Partition.of(records, config.recipe), config, Path(out))


def train_on(records: Records, partition: Partition, config: Config, out: Path) -> Classifier:
    """`train` for a given partition of opened data."""
    config = resolve(config, records, partition)
    run = RunFolder(out)
    with _exclusive(out):
        run.begin(config, records.class_names, records.fingerprint(), partition.ids(records))
        if run.model.exists():
            log.info("%s is already trained", out)
        else:
            _fit(run, records, partition, config)
    return load(out)


def _fit(run: RunFolder, records: Records, partition: Partition, config: Config) -> None:
    settings, recipe = config.preparation, config.recipe
    log.info(
        "training %s on the %s: %d classes, %d clouds, %d more for validation",
        config.network.model,
        "GPU" if tf.config.list_logical_devices("GPU") else "CPU",
        len(records.class_names),
        len(partition.train),
        len(partition.validation),
    )
    held = partition.validation
    feed = Feed(
        batches=Epochs(records, partition.train, settings, recipe.batch_size, recipe.seed).numbered,
        labels=records.labels[partition.train],
        validation=prepared_arrays(records, held, settings) if len(held) else None,
    )
    card = Card(records.class_names, settings, seen=partition.seen(records))
    fit(run, config, card, feed, [keras.callbacks.TensorBoard(run.logs, write_graph=False)])


@contextlib.contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    """The operating system frees this lock when its process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another run is writing to {folder}; wait, or choose another --out"
        ) from None
    with lock:
        yield
