"""The entry point of training: from data and options to a run folder."""

import contextlib
import dataclasses
import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Unpack

import keras
import numpy as np

from pc_lnl.config import Config
from pc_lnl.config.keywords import TrainKeywords
from pc_lnl.distribute.cluster import Cluster
from pc_lnl.inference.loading import Trained, from_card, load
from pc_lnl.storage.paths import RUN_FILE
from pc_lnl.tasks.building import task_of
from pc_lnl.training.batches import as_arrays
from pc_lnl.training.dataset import describe
from pc_lnl.training.defaults import (
    PIPELINES,
    configure,
    open_training_data,
    resolve,
    usual_start,
    with_task_of,
)
from pc_lnl.training.loop import Feed, fit
from pc_lnl.training.partition import Partition
from pc_lnl.training.run_folder import (
    RunFolder,
    exclusive,
    fingerprints,
    require_usable,
    stored_defaults,
)
from pc_lnl.training.teachers import seen_by
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.inspection import orientation
from tfrecords_tools.records.index import Records

log = logging.getLogger(__name__)


def train(
    data: PathLike | Records,
    out: PathLike,
    skip_bad: bool = False,
    replicas: int | None = None,
    hold_out: Collection[str] = (),
    **options: Unpack[TrainKeywords],
) -> Trained:
    """Trains, or resumes the same run, and returns the final `Classifier` or `Segmenter`.

    >>> pc_lnl.train("my_folder", "run", model="paper", epochs=50, up="y")

    Args:
        data: a converted folder, a built-in set's name, or any source.
        out: the run folder. Of several workers, only the chief uses it.
        skip_bad: whether to leave out a source's unreadable files instead of refusing.
        replicas: how many GPUs to use; by default all. Without any, how many logical CPUs.
        hold_out: ids of training clouds that must be in the validation split.
        **options: the settings that `pc-lnl train --help` lists.
    """
    description = Path(out) / RUN_FILE
    cluster = Cluster.join(replicas)
    given = with_task_of(data, options)
    config = configure(given, stored_defaults(description))
    if cluster.is_chief:
        require_usable(description)
    records = open_training_data(data, config, skip_bad, Path(out))
    partition = Partition.of(records, config.recipe, hold_out=hold_out)
    partition = _as_begun(partition, records, Path(out), cluster)
    if set(hold_out) - set(partition.ids(records)["validation"]):
        raise InputError(f"{out} holds out other clouds; choose another --out")
    if start := usual_start(config, records, partition):
        config = configure(given, start)
    model = train_on(records, partition, config, Path(out), cluster)
    assert model, "only a callback leaves a run unfinished"
    return model


def train_on(
    records: Records,
    partition: Partition,
    config: Config,
    out: Path,
    cluster: Cluster,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> Trained | None:
    """`train` for a given partition of opened data. A callback may leave the run unfinished."""
    config = resolve(config, records, partition, cluster.replicas)
    run, splits, fingerprint = RunFolder(out), partition.ids(records), fingerprints(records)
    with contextlib.ExitStack() as stack:
        stack.enter_context(cluster.failures())
        stack.enter_context(records.reporting_damage())
        cluster.require_agreement((config, fingerprint[0], splits))
        if cluster.is_chief:
            stack.enter_context(exclusive(out))
            run.begin(config, records.class_names, fingerprint, splits)
            callbacks = [*callbacks, keras.callbacks.TensorBoard(run.logs, write_graph=False)]
        if cluster.workers == 1 and run.model.exists():
            log.info("%s is already trained", out)
            return load(out)
        log.info(
            "training %s on %s: %d classes, %d %s, %d more for validation",
            config.network.model,
            cluster,
            len(records.class_names),
            len(partition.train),
            "areas" if records.class_codes else "clouds",
            len(partition.validation),
        )
        if (
            config.task == "classification"
            and "orientation" not in config.given
            and orientation.looks_tumbled(records, partition.train)
        ):
            log.warning(orientation.ADVICE)
        batches, held = (
            PIPELINES[config.task](records, partition.train, config),
            partition.validation,
        )
        validation = as_arrays(batches.held_out(held)) if len(held) else None
        feed = Feed(batches.numbered, batches.size, batches.counts, validation, batches.outliers)
        card = dataclasses.replace(describe(partition, batches), network=config.network)
        if config.recipe.teacher:
            card = dataclasses.replace(card, seen=card.seen | seen_by(config.recipe.teacher))
        task = task_of(config, len(records.class_names))
        trained = fit(run, task, card, feed, callbacks, cluster)
    return from_card(*trained) if trained else None


def _as_begun(partition: Partition, records: Records, out: Path, cluster: Cluster) -> Partition:
    """The splits that the chief's run folder prescribes, if it does."""
    cluster.require_agreement(records.fingerprint())
    stored = Partition.stored(records, out) if cluster.is_chief else None
    masks = [np.isin(records.rows("all"), rows) for rows in vars(stored or partition).values()]
    return Partition(*map(np.flatnonzero, cluster.from_chief(masks)))
