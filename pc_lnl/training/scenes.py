"""tf.data from TFRecords to batches of prepared windows of scenes."""

import dataclasses
import logging
import math
from typing import Any

import numpy as np
import tensorflow as tf

from pc_lnl.config import Config, Scales, ScenePreparation, SceneRecipe
from pc_lnl.inference.scenes import attribute_columns
from pc_lnl.training.batches import Batches
from pc_lnl.training.cell_size import choose_cell_size
from pc_lnl.training.window_changes import paste, with_noise, without_top
from pc_lnl.training.windows import Windows
from tfrecords_tools.errors import InputError
from tfrecords_tools.records.index import Records

log = logging.getLogger(__name__)

_EPOCH = 200
"""Windows in an epoch."""

_SHOWN, _PASSES = 6000, 10
"""By default a run sees so many windows or, if that is more, each point so many times."""

_HELD_OUT = 48
"""At most so many windows stand for a held-out split."""

_WITHOUT_RETURNS, _WITH_NOISE = 0.3, 0.3
"""The shares of the training windows that lose their return numbers, and that get noise points."""

_NOISE = 2e-4

_RARE = 0.1
"""A class is rare if it has under this share of the mean class's points."""


class Scenes(Batches):
    """Windows around points of every class alike, each thinned by its own share."""

    size = _EPOCH

    def __init__(self, records: Records, rows: np.ndarray, config: Config) -> None:
        super().__init__(records, rows, config)
        assert isinstance(config.preparation, ScenePreparation)
        assert isinstance(config.recipe, SceneRecipe)
        self._settings, self._recipe = config.preparation, config.recipe
        self._windows = self._read(rows)
        self.counts = self._windows.counts.sum(axis=0)
        chances = np.sum(self._windows.counts / np.maximum(self.counts, 1), axis=1)
        self._rare = np.flatnonzero(self.counts < _RARE * self.counts.mean()).astype(np.int32)
        self._limits = tf.constant(np.cumsum(chances) / chances.sum())

    @staticmethod
    def fitted(config: Config, records: Records, rows: np.ndarray, replicas: int) -> Config:
        settings, chosen = config.preparation, {*config.given, *config.kept}
        assert isinstance(settings, ScenePreparation)
        records.require_attributes(set(settings.attributes) - {"returns"}, rows)
        areas = [records.clouds[row] for row in rows]
        changes: dict[str, Any] = {}
        if "attributes" not in chosen and any("returns" in area.attributes for area in areas):
            changes["attributes"] = ("returns",)
        sizes = np.array([area.count for area in areas])
        if "num_points" not in chosen:
            whole = np.bincount(np.unique(records.files[rows], return_inverse=True)[1], sizes)
            usual = 2 ** math.ceil(math.log2(max(16, np.quantile(whole, 0.75))))
            changes["num_points"] = min(settings.num_points, usual)
        if not settings.cell_size:
            changes["cell_size"] = choose_cell_size(records, rows)
            log.info("the smallest cells are %g wide; see --cell-size", changes["cell_size"])
        settings = dataclasses.replace(settings, **changes)
        shown = max(_SHOWN, _PASSES * int(sizes.sum()) // settings.num_points)
        recipe = config.recipe.fitted(_EPOCH, replicas, shown=shown)
        return dataclasses.replace(config, preparation=settings, recipe=recipe)

    def clouds(self, seed: tf.Tensor) -> tf.data.Dataset:
        def window(seed: tf.Tensor, share: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            first, second = tf.unstack(tf.random.split(seed))
            chance = tf.random.stateless_uniform((1,), first, dtype=tf.float64)
            block = tf.searchsorted(self._limits[:-1], chance, side="right")[0]
            return self._windows.around(block, share, second)

        def draw(place: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            seeds = tf.unstack(tf.random.split(tf.stack([seed, place]), 7))
            thinned, topped, pasted, bare, noisy = tf.unstack(
                tf.random.stateless_uniform((5,), seeds[0])
            )
            share = self._recipe.thinning**thinned
            whole = window(seeds[1], share)
            own = tf.cond(
                topped < self._recipe.hide_tops, lambda: without_top(whole, seeds[6]), lambda: whole
            )
            raw, labels = tf.cond(
                pasted < self._recipe.paste,
                lambda: paste(own, window(seeds[2], share), self._rare, self._settings, seeds[3]),
                lambda: own,
            )
            if "returns" in self._settings.attributes:
                returns = raw[:, -2:] * tf.cast(bare >= _WITHOUT_RETURNS, raw.dtype)
                raw = tf.concat([raw[:, :-2], returns], axis=1)
            cloud = self._windows.prepared(raw, seeds[4])
            return with_noise(cloud, labels, tf.where(noisy < _WITH_NOISE, _NOISE, 0), seeds[5])

        return tf.data.Dataset.range(self.size).map(draw)

    def held_out(self, rows: np.ndarray) -> tf.data.Dataset:
        """Windows that are spread evenly over the labelled points, and not thinned."""
        windows = self._read(rows)
        ends = np.cumsum(windows.counts.sum(axis=1))
        if not ends[-1]:
            raise InputError("the held-out scenes have no labelled point; check their classes")
        count = min(_HELD_OUT, math.ceil(2 * ends[-1] / self._settings.num_points))
        blocks = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])

        def draw(block: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            seed = tf.stack([block, block])
            raw, labels = windows.around(block, tf.constant(1.0), seed)
            return windows.prepared(raw, seed), labels

        return tf.data.Dataset.from_tensor_slices(blocks).map(draw)

    def _read(self, rows: np.ndarray) -> Windows:
        scales = Scales(dict(self.records.full_scales))
        scenes = (
            (np.hstack([scene.points, attribute_columns(scene, self._settings, scales)]), labels)
            for _, scene, labels in self.records.scenes(rows)
        )
        return Windows(scenes, self._settings, len(self.records.class_names))
