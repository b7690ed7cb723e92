"""Writes a task's signatures as a SavedModel, and holds what those of both tasks need."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf

from pc_lnl.config import Preparation
from pc_lnl.storage.card import Card
from tfrecords_tools.conventions import ROTATIONS_TO_Z
from tfrecords_tools.records.seen import Seen

MAX_POINTS = 20_000_000
"""The most in one request."""

type Outputs = dict[str, tf.Tensor]
type Signature = tuple[Callable[..., Outputs], list[tf.TensorSpec]]
type Signatures = dict[str, Signature]


def write_saved_model(
    network: keras.Model, signatures: Signatures, card: Card, folder: Path
) -> None:
    """Writes through Keras's archive, which TF Serving's loader accepts."""

    def tell_card(unused: tf.Tensor) -> Outputs:
        # A client needs nothing about the training clouds.
        text = dataclasses.replace(card, seen=Seen()).to_json()
        return {"card": tf.fill(tf.shape(unused), text)}

    archive = keras.export.ExportArchive()
    archive.track(network)
    for name, (function, specs) in signatures.items():
        archive.add_endpoint(name, function, specs)
    # TF Serving's REST API refuses a signature without inputs.
    archive.add_endpoint("card", tell_card, [tf.TensorSpec((None,), tf.int32, "unused")])
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    archive.write_out(str(folder), options=options, verbose=False)


def upright(cloud: tf.Tensor, settings: Preparation) -> tf.Tensor:
    """A request has the up axis of the training files. Normals rotate with their points."""
    if settings.up == "z":
        return cloud
    rotation, end = tf.constant(ROTATIONS_TO_Z[settings.up], tf.float64), 3 + 3 * settings.normals
    rotated = [cloud[:, start : start + 3] @ rotation for start in range(0, end, 3)]
    return tf.concat([*rotated, cloud[:, end:]], axis=1)
