"""What a segmenter's export serves: raw scenes in, a class for each point out."""

import keras
import numpy as np
import tensorflow as tf

from pc_lnl.exporters.saved_model import Outputs, Signatures, require, upright
from pc_lnl.inference.segmenter import Segmenter, window_specs
from pc_lnl.models.pyramid import TOP_CELL

MAX_POINTS = 4_000_000
"""The most in one request, which the network sees at once."""


def signatures(segmenter: Segmenter) -> tuple[keras.Model, Signatures]:
    """The network that they run, and the signatures by name."""
    settings, classes = segmenter.preparation, len(segmenter.class_names)
    channels = settings.raw_channels
    fewest = channels - 2 * ("returns" in settings.attributes)
    run = tf.function(segmenter.probabilities, window_specs(settings), autograph=False)

    def one(scene: tf.Tensor) -> tf.Tensor:
        finite = tf.where(tf.reduce_all(tf.math.is_finite(scene[:, :3]), axis=1))
        with require({"a scene needs a point with finite coordinates": tf.size(finite) > 0}):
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
        with require(
            {f"points must have the shape (scenes, points, {widths})": fits} | _limit(points)
        ):
            points = tf.pad(points, [[0, 0], [0, 0], [0, channels - shape[-1]]])
        points = tf.ensure_shape(points, (None, None, channels))
        spec = tf.TensorSpec((None, classes))
        probabilities = tf.map_fn(one, points, fn_output_signature=spec, parallel_iterations=1)
        firsts = tf.constant([codes[0] for codes in segmenter.classes.codes], tf.int64)
        codes = tf.gather(firsts, tf.argmax(probabilities, axis=-1))
        return {"probabilities": probabilities, "codes": codes}

    def window(points: tf.Tensor, corner: tf.Tensor) -> Outputs:
        with require(_limit(points)):
            return {"probabilities": run(tf.identity(points), corner)}

    scenes = [tf.TensorSpec((None, None, None), tf.float64, "points")]
    return segmenter.model, {
        "serving_default": (label, scenes),
        "window": (window, window_specs(settings)),
    }


def sample_scenes(segmenter: Segmenter) -> list[np.ndarray]:
    """A sparse and a dense box of points, two of the largest cells wide."""
    random, settings = np.random.default_rng(0), segmenter.preparation
    scenes = [random.random((count, settings.raw_channels)) for count in (256, 8192)]
    for scene in scenes:
        scene[:, :3] *= 2 * TOP_CELL * np.array(settings.cell_size)
        if "returns" in settings.attributes:
            scene[:, -2:] = np.c_[np.ceil(2 * scene[:, -2]), np.full(len(scene), 2)]
    return scenes


def _limit(points: tf.Tensor) -> dict[str, tf.Tensor]:
    count = tf.reduce_prod(tf.raw_ops.Shape(input=points, out_type=tf.int64)[:-1])
    return {f"a request must hold 1 to {MAX_POINTS:,} points": (count > 0) & (count <= MAX_POINTS)}
