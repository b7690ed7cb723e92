"""What a classifier's export serves: raw clouds in, names and probabilities out."""

import keras
import numpy as np
import tensorflow as tf

from pc_lnl.exporters.saved_model import MAX_POINTS, Outputs, Signature, Signatures, upright
from pc_lnl.inference.classifier import Classifier
from pc_lnl.preparation.checks import checked
from pc_lnl.preparation.objects import prepare
from pc_lnl.preparation.ranges import range_conditions
from pc_lnl.storage.card import Card
from pc_lnl.storage.novelty import THRESHOLD, unknown_label
from tfrecords_tools.conventions import ATTRIBUTES

MAX_CLOUDS = 1024
"""The most in one request."""

TOP_CLASSES = 5


def signatures(classifier: Classifier) -> tuple[keras.Model, Signatures]:
    """The network that a SavedModel runs, and its signatures by name."""
    network = _with_descriptor(classifier.model)
    run, specs = _ragged(classifier, network)
    # As a function of its own, it is stored once for all the signatures.
    ragged = tf.function(run, specs, autograph=False), specs
    answer, batch = _batched(ragged)

    def classify(points: tf.Tensor) -> Outputs:
        return {key: x for key, x in answer(points).items() if key != "descriptor"}

    def describe(points: tf.Tensor) -> Outputs:
        return {"descriptor": answer(points)["descriptor"]}

    found: Signatures = {"serving_default": (classify, batch), "ragged": ragged}
    if "descriptor" in network.output:
        found["describe"] = describe, batch
    return network, found


def single_signature(classifier: Classifier) -> Signature:
    """For a format that has only one: from a batch of clouds to every output."""
    return _batched(_ragged(classifier, _with_descriptor(classifier.model)))


def sample_clouds(card: Card, seed: int = 0) -> list[np.ndarray]:
    """A sparse and a dense one, which take different ways through the preparation.

    Their size, colour and intensity are in the range of the training clouds.
    """
    random, settings = np.random.default_rng(seed), card.preparation
    highest = {name: high for name, (_, high) in card.scales.ranges.items()}
    names = ["size"] * 3 + [name for name in settings.attributes for _ in ATTRIBUTES[name]]
    factors = [highest.get(name, 1) for name in names]
    counts = (settings.num_points // 4, settings.num_points * 5)
    return [random.random((count, len(names))) * factors for count in counts]


def _batched(ragged: Signature) -> Signature:
    """The same outputs, for `(clouds, points, channels)`."""
    answer, specs = ragged
    channels = specs[0].shape[-1]

    def answer_batch(points: tf.Tensor) -> Outputs:
        # The server feeds a tensor of any shape, whatever the signature says.
        shape = tf.raw_ops.Shape(input=points)
        fits = (tf.raw_ops.Rank(input=points) == 3) & (shape[-1] == channels)
        shape = checked(shape, {f"points must have the shape (clouds, points, {channels})": fits})
        rows = tf.reshape(points, (shape[0] * shape[1], channels))
        return answer(rows, tf.fill(shape[:1], shape[1]))

    return answer_batch, [tf.TensorSpec((None, None, channels), tf.float64, "points")]


def _ragged(classifier: Classifier, network: keras.Model) -> Signature:
    """Every output, for clouds laid end to end. All the other signatures call this one.

    It runs one cloud at a time, so memory does not grow with their number.
    """
    settings, scales = classifier.preparation, classifier.card.scales
    specs = {key: tf.TensorSpec(x.shape[1:]) for key, x in network.output.items()}
    inputs = [
        tf.TensorSpec((None, settings.raw_channels), tf.float64, "points"),
        tf.TensorSpec((None,), tf.int32, "counts"),
    ]

    def answer(points: tf.Tensor, counts: tf.Tensor) -> Outputs:
        ends = tf.cumsum(checked(counts, _conditions(points, counts, settings.raw_channels)))

        def one(i: tf.Tensor) -> Outputs:
            raw = upright(points[ends[i] - counts[i] : ends[i]], settings)
            cloud = prepare(raw, settings, scales=scales)
            cloud = checked(cloud, range_conditions(cloud, settings, scales))
            outputs = network(cloud[None], training=False)
            return {key: tf.cast(x[0], tf.float32) for key, x in outputs.items()}

        outputs = tf.map_fn(
            one, tf.range(tf.size(ends)), fn_output_signature=specs, parallel_iterations=4
        )
        return _answers(classifier, outputs.pop("logits"), outputs.get("descriptor")) | outputs

    return answer, inputs


def _conditions(points: tf.Tensor, counts: tf.Tensor, channels: int) -> dict[str, tf.Tensor]:
    clouds, shape = tf.size(counts), tf.shape(points)
    total = tf.reduce_sum(tf.cast(counts, tf.int64))
    return {
        f"each point must have {channels} values": tf.equal(shape[-1], channels),
        f"a request must hold 1 to {MAX_CLOUDS:,} clouds": (clouds >= 1) & (clouds <= MAX_CLOUDS),
        f"a request may hold at most {MAX_POINTS:,} points": shape[0] <= MAX_POINTS,
        "counts must not be negative, and must add up to the number of points": (
            tf.reduce_all(counts >= 0) & tf.equal(total, tf.cast(shape[0], tf.int64))
        ),
    }


def _answers(classifier: Classifier, logits: tf.Tensor, descriptors: tf.Tensor) -> Outputs:
    probabilities = classifier.probabilities(logits)
    top = tf.math.top_k(probabilities, min(TOP_CLASSES, len(classifier.class_names)))
    labels = tf.gather(classifier.class_names, top.indices)
    answers = {
        "probabilities": probabilities,
        "label": labels[:, 0],
        "top_labels": labels,
        "top_probabilities": top.values,
    }
    if classifier.card.novelty:
        novelty = answers["novelty"] = classifier.card.novelty.score(descriptors, keras.ops)
        names = [*classifier.class_names, unknown_label(classifier.class_names)]
        numbers = tf.where(novelty > THRESHOLD, len(names) - 1, top.indices[:, 0])
        answers["label"] = tf.gather(names, numbers)
    return answers


def _with_descriptor(model: keras.Model) -> keras.Model:
    """The logits and any layer named `descriptor`, such as `build_model`'s networks have."""
    outputs = {"logits": model.outputs[0]}
    outputs |= {layer.name: layer.output for layer in model.layers if layer.name == "descriptor"}
    return keras.Model(model.inputs[0], outputs)
