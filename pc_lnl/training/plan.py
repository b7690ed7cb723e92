"""Fits a configuration to its data."""

import dataclasses
import logging

import numpy as np

from pc_lnl.config import Config, Preparation
from pc_lnl.training.partition import Partition
from pc_lnl.training.pipeline import prepared_arrays
from tfrecords_tools.records import Records

log = logging.getLogger(__name__)

_LARGE_SET = 2000
"""Training clouds from which a set's alignment counts as a convention and not an accident."""


def resolve(config: Config, records: Records, partition: Partition) -> Config:
    """Settles what the settings leave to the data, so that a run folder states every value."""
    recipe, rows = config.recipe, partition.train
    records.require_attributes(config.preparation.attributes, rows)
    recipe = recipe.fitted(len(rows), turn=recipe.turn is None and _should_turn(records, rows))
    preparation = dataclasses.replace(config.preparation, up=records.up, columns=records.columns)
    return Config(config.network, preparation, recipe)


def alignment(clouds: np.ndarray) -> float:
    """1 if all the clouds' long horizontal axes are parallel or square; near 0 at any heading."""
    plan = clouds[..., 0] + 1j * clouds[..., 1]
    # The mean square points to twice the long axis's angle, and is short for a round cloud.
    moments = np.mean((plan - plan.mean(axis=1, keepdims=True)) ** 2, axis=1)
    lengths = np.abs(moments) + 1e-12
    return float(np.abs(np.sum(moments**2 / lengths)) / lengths.sum())


def _should_turn(records: Records, rows: np.ndarray) -> bool:
    if len(rows) < _LARGE_SET:
        return True
    clouds, _ = prepared_arrays(records, rows[:: len(rows) // 256], Preparation())
    if alignment(clouds) < 0.5:
        return True
    log.info("the shapes are aligned, and the model will expect that; --turn teaches any heading")
    return False
