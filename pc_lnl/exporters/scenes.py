"""What a segmenter's export serves: raw scenes in, a class for each point out."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from pc_lnl.config import ScenePreparation
from pc_lnl.exporters.saved_model import Outputs, Signature, Signatures, upright
from pc_lnl.inference.segmenter import Segmenter, window_specs
from pc_lnl.models.pyramid import TOP_CELL
from pc_lnl.preparation.checks import checked
from pc_lnl.storage.card import Card

MAX_POINTS = 4_000_000
"""The most in one request, which the network sees at once."""


def signatures(segmenter: Segmenter) -> tuple[keras.Model, Signatures]:
    """The network that a SavedModel runs, and its signatures by name."""
    specs = window_specs(segmenter.preparation)
    run = tf.function(segmenter.probabilities, specs, autograph=False)

    def window(points: tf.Tensor, corner: tf.Tensor) -> Outputs:
        return {"probabilities": run(checked(points, _limit(points)), corner)}

    return segmenter.model, {"serving_default": _whole(segmenter, run), "window": (window, specs)}


def single_signature(segmenter: Segmenter) -> Signature:
    """For a format that has only one: from whole scenes to every output."""
    return _whole(segmenter, segmenter.probabilities)


def _whole(segmenter: Segmenter, run: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]) -> Signature:
    """Labels whole scenes. `run` is `Segmenter.probabilities`, traced or not."""
    settings, classes = segmenter.preparation, len(segmenter.class_names)
    channels = settings.raw_channels
    fewest = channels - 2 * ("returns" in settings.attributes)

    def one(scene: tf.Tensor) -> tf.Tensor:
        finite = tf.where(tf.reduce_all(tf.math.is_finite(scene[:, :3]), axis=1))
        finite = checked(
            finite, {"a scene needs a point with finite coordinates": tf.size(finite) > 0}
        )
        rows = upright(tf.gather_nd(scene, finite), settings)
        unknown = tf.fill((tf.shape(scene)[0], classes), 1 / classes)
        found = run(rows, tf.reduce_min(rows[:, :3], axis=0))
        return tf.tensor_scatter_nd_update(unknown, finite, found)

    def label(points: tf.Tensor) -> Outputs:
        # The server feeds a tensor of any shape, whatever the signature says.
        shape, widths = (
            tf.raw_ops.Shape(input=points),
            " or ".join(map(str, sorted({fewest, channels}))),
        )
        fits = (tf.raw_ops.Rank(input=points) == 3) & (
            (shape[-1] == channels) | (shape[-1] == fewest)
        )
        conditions = {f"points must have the shape (scenes, points, {widths})": fits}
        shape = checked(shape, conditions | _limit(points))
        points = tf.pad(points, [[0, 0], [0, 0], [0, channels - shape[-1]]])
        points = tf.ensure_shape(points, (None, None, channels))
        spec = tf.TensorSpec((None, classes))
        probabilities = tf.map_fn(one, points, fn_output_signature=spec, parallel_iterations=1)
        firsts = tf.constant([codes[0] for codes in segmenter.classes.codes], tf.int64)
        codes = tf.gather(firsts, tf.argmax(probabilities, axis=-1))
        return {"probabilities": probabilities, "codes": codes}

    return label, [tf.TensorSpec((None, None, None), tf.float64, "points")]


def sample_clouds(card: Card, seed: int = 0) -> list[np.ndarray]:
    """A sparse and a dense box of points, two of the largest cells wide."""
    random, settings = np.random.default_rng(seed), card.preparation
    assert isinstance(settings, ScenePreparation)
    scenes = [random.random((count, settings.raw_channels)) for count in (256, 8192)]
    for scene in scenes:
        scene[:, :3] *= 2 * TOP_CELL * np.array(settings.cell_size)
        if "returns" in settings.attributes:
            scene[:, -2:] = np.c_[np.ceil(2 * scene[:, -2]), np.full(len(scene), 2)]
    return scenes


def _limit(points: tf.Tensor) -> dict[str, tf.Tensor]:
    count = tf.reduce_prod(tf.raw_ops.Shape(input=points, out_type=tf.int64)[:-1])
    return {f"a request must hold 1 to {MAX_POINTS:,} points": (count > 0) & (count <= MAX_POINTS)}
