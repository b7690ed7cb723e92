"""Data for a user's own `model.fit`."""

import dataclasses
from typing import Unpack

import keras
import numpy as np
import tensorflow as tf

from pc_lnl.config import PREPARATIONS, Config, Labelling, Preparation, Recipe, Scales, check_names
from pc_lnl.config.keywords import DataKeywords
from pc_lnl.distribute.cluster import distributable
from pc_lnl.inference.classifier import Classifier
from pc_lnl.inference.segmenter import Segmenter
from pc_lnl.storage.card import Card
from pc_lnl.tasks.building import task_of
from pc_lnl.training.batches import Batches
from pc_lnl.training.defaults import PIPELINES, resolve, with_task_of
from pc_lnl.training.partition import Partition
from tfrecords_tools.conversion import open_data
from tfrecords_tools.files import PathLike
from tfrecords_tools.records.index import Records


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Batches of `(prepared clouds, labels)`. A split without clouds is `None`.

    Attributes:
        train: shuffled anew on each pass, in full batches, not augmented.
        validation: the data's own, or cut from the training split.
        test: every test object once. Of scenes, it and `validation` hold a fixed set of windows.
        loss, metrics: those of `train`. They leave out the points of a scene whose label is -1.
    """

    train: tf.data.Dataset
    validation: tf.data.Dataset | None
    test: tf.data.Dataset | None
    card: Card = dataclasses.field(repr=False)
    loss: keras.Loss
    metrics: list[keras.Metric]

    @property
    def class_names(self) -> list[str]:
        """The classes, by label number."""
        return list(self.card.class_names)

    @property
    def preparation(self) -> Preparation:
        """How the clouds were read and prepared."""
        return self.card.preparation

    def classifier(self, model: keras.Model) -> Classifier:
        """Wraps a model trained on this data, to predict, save, evaluate or export."""
        return Classifier.from_card(model, self.card)

    def segmenter(self, model: keras.Model) -> Segmenter:
        """As `classifier`, for scenes."""
        return Segmenter.from_card(model, self.card)


def load_dataset(
    data: PathLike | Records,
    batch_size: int | None = None,
    validation_share: float | None = None,
    seed: int = Recipe.seed,
    **options: Unpack[DataKeywords],
) -> Dataset:
    """Opens a converted folder, a built-in set or any source as tf.data pipelines.

    >>> model.fit(pc_lnl.load_dataset("my_folder", num_points=512).train)

    Args:
        data: what `pc-lnl train` takes.
        batch_size, validation_share, seed: as for `train`, with its defaults.
        **options: `task`, `classes` and `labels`, and the fields of `Preparation`, such as
            `num_points`, `up` and `attributes`.
    """
    check_names(options, Labelling, *PREPARATIONS.values())
    recipe = {"batch_size": batch_size, "validation_share": validation_share, "seed": seed}
    given = with_task_of(data, options) | {k: x for k, x in recipe.items() if x is not None}
    config = Config.from_options(given, {"pose": "given"})
    labelling = vars(config.labelling)
    records = open_data(data, options.get("up"), options.get("columns"), **labelling)
    partition = Partition.of(records, config.recipe)
    batch_size = config.recipe.batch_size
    config = dataclasses.replace(resolve(config, records, partition), recipe=config.recipe)
    batches = PIPELINES[config.task](records, partition.train, config)

    def held_out(rows: np.ndarray) -> tf.data.Dataset | None:
        return (
            distributable(batches.held_out(rows).batch(batch_size).cache()) if len(rows) else None
        )

    task = task_of(config, len(records.class_names))
    splits = batches.ever_new(), held_out(partition.validation), held_out(partition.test)
    return Dataset(*splits, describe(partition, batches), task.loss(batches.counts), task.metrics())


def describe(partition: Partition, batches: Batches) -> Card:
    """All that a model's card says of its training data."""
    records = batches.records
    return Card(
        list(records.class_names),
        batches.config.preparation,
        seen=partition.seen(records),
        overridden_formats=list(records.overridden_formats),
        scales=Scales(dict(records.full_scales), batches.ranges()),
        codes=[list(own) for own in records.class_codes] or None,
    )
