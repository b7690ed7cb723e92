"""Defaults that come from a run's folder, from the model that it starts from, or from its data."""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pc_lnl.config import NETWORKS, Config, Preparation, fields_of
from pc_lnl.models.shipped import STARTS
from pc_lnl.storage.card import read_card
from pc_lnl.storage.migrations import format_1_overrides
from pc_lnl.storage.paths import model_file
from pc_lnl.training.batches import Batches
from pc_lnl.training.objects import LARGE_SET, Objects
from pc_lnl.training.partition import Partition
from pc_lnl.training.scenes import Scenes
from pc_lnl.training.transfer import takes_new_attributes
from tfrecords_tools.conventions import Conventions
from tfrecords_tools.conversion import open_data
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.records.index import Records, is_converted

log = logging.getLogger(__name__)

PIPELINES: dict[str, type[Batches]] = {"classification": Objects, "segmentation": Scenes}

_FREE_AFTER_TRAINING = ("k", "centres", "num_points", "drop_path", "cell_size")
"""The network's settings that no weight's shape or meaning is tied to."""

_FEW, _FEW_OF_A_CLASS = 200, 20


def configure(options: Mapping[str, Any], earlier: Mapping[str, Any] = {}) -> Config:
    """Lays named values over the defaults, which for `init` are that model's settings.

    `earlier` has the defaults with which this run was begun. They come before all others.
    """
    if str(options.get("init")).lower() == "none" and "init" in options:
        options = {**options, "init": None}
    if not (init := {**earlier, **options}.get("init")):
        return Config.from_options(options, earlier)
    name = str(init)
    card = read_card(model_file(name))
    if options.get("task") not in (None, card.task):
        raise InputError(f"{name} is a model for {card.task}, not for {options['task']}")
    inherited = vars(card.preparation) | (vars(card.network) if card.network else {})
    inherited.pop("pose", None)  # which one suits depends on the new data
    reading = {key: inherited.pop(key) for key in ("up", "columns")}
    config = Config.from_options(options, {**reading, **inherited, **earlier})
    free = _FREE_AFTER_TRAINING + (
        ("attributes", "real_size") if takes_new_attributes(card) else ()
    )
    for key, value in config.options().items():
        if key not in free and inherited.get(key, value) != value:
            raise InputError(f"{name} was trained with {key} {inherited[key]}, not {value}")
    return config


def usual_start(config: Config, records: Records, partition: Partition) -> dict[str, Any]:
    """The defaults by which a small set of objects starts from shipped weights.

    There are none if its user chose a network, or if those weights have seen its test clouds. Very
    few clouds would spoil the backbone, so it is frozen unless it is to see them in a new way.
    """
    chosen = set(config.given) & fields_of(*NETWORKS.values()).keys()
    if (
        "init" in {*config.given, *config.kept}
        or chosen - {"pose", *_FREE_AFTER_TRAINING}
        or config.task != "classification"
        or len(partition.train) >= LARGE_SET
    ):
        return {}
    name = STARTS[config.recipe.orientation]
    card = read_card(model_file(name))
    if card.seen.mask(records)[partition.test].any():
        return {}
    log.info("starting from the weights of %s, which are for research only; see --init", name)
    same_input = all(
        getattr(config.preparation, key) == getattr(card.preparation, key)
        for key in ("num_points", "channels")
    )
    few = len(partition.train) < max(_FEW, _FEW_OF_A_CLASS * len(records.class_names))
    return {"init": name, "freeze": few and same_input and not chosen}


def with_task_of(data: PathLike | Records, options: Mapping[str, Any]) -> dict[str, Any]:
    """Converted data knows its task, so the options need not name it."""
    if options.get("task") or options.get("init") or options.get("model"):
        return dict(options)
    converted = isinstance(data, Records) or is_converted(Path(data))
    return {**options, "task": open_data(data).task} if converted else dict(options)


def open_training_data(
    data: PathLike | Records, config: Config, skip_bad: bool, out: Path
) -> Records:
    """Reads a source by the given options, and otherwise as `init` or the runs in `out` did."""
    settings, init = config.preparation, config.recipe.init
    up, columns = (getattr(settings, x) if x in config.given else None for x in ("up", "columns"))
    overridden = list(read_card(model_file(init)).overridden_formats) if init else []
    overridden += [x for run in (out, *out.glob("*/")) for x in format_1_overrides(run)]
    defaults = Conventions(settings.up, settings.columns, tuple(sorted(set(overridden))))
    labelling: dict[str, Any] = vars(config.labelling) | {"task": config.task}
    return open_data(data, up, columns, skip_bad, defaults=defaults, **labelling)


def resolve(config: Config, records: Records, partition: Partition, replicas: int = 1) -> Config:
    """Settles what the settings leave to the data, so that a run folder states every value."""
    config = PIPELINES[config.task].fitted(config, records, partition.train, replicas)
    return dataclasses.replace(config, preparation=as_read(config.preparation, records))


def as_read(preparation: Preparation, records: Records) -> Preparation:
    """A model reads new files as its training files were read."""
    return dataclasses.replace(preparation, up=records.up, columns=records.columns)
