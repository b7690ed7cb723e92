"""Reads what a network from `build_model` holds inside. Any other model gives nothing."""

import dataclasses
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pc_lnl.inference.classifier import Classifier
from pc_lnl.layers import KNN
from pc_lnl.preparation.objects import prepare
from tfrecords_tools.cloud import Cloud


@dataclasses.dataclass(frozen=True)
class Neighbours:
    """One point of a prepared cloud, and the positions of its neighbours in each graph."""

    cloud: np.ndarray
    point: np.ndarray
    graphs: dict[str, np.ndarray]


def descriptors(classifier: Classifier, clouds: list[Cloud]) -> np.ndarray | None:
    """The upright clouds' shape descriptors, a row each."""
    raw = (classifier.read(cloud, up="z") for cloud in clouds)
    return classifier.describe_raw(raw).rows if classifier.has_descriptor else None


def fusion_weights(classifier: Classifier) -> np.ndarray | None:
    """Each level's share, before any per-point scores."""
    fusion = _backbone_layers(classifier).get("fusion")
    return None if fusion is None else np.asarray(keras.ops.softmax(fusion.omega))


def neighbours(classifier: Classifier, cloud: Cloud) -> Neighbours | None:
    """The graphs around the point whose last graph reaches farthest beyond its first."""
    layers = _backbone_layers(classifier)
    if "graphs" in layers:
        places = layers["graphs"].input
        graphs = dict(zip(("local", "non-local"), layers["graphs"].output, strict=False))
    elif "centres" in layers:
        places = layers["centres"].output
        names = {"local": "local_1", "non-local": "non_local_1"}
        graphs = {title: layers[name].output for title, name in names.items() if name in layers}
    else:
        searches = [layer for layer in layers.values() if isinstance(layer, KNN)]
        ends = {"in space": searches[:1], "among the last features": searches[1:][-1:]}
        graphs = {title: found[0].output for title, found in ends.items() if found}
        places = searches[0].input if searches else None
    if not graphs:
        return None
    prepared = prepare(tf.constant(classifier.read(cloud, up="z")), classifier.preparation)
    probe = keras.Model(
        classifier.model.get_layer("backbone").inputs[0], [places, *graphs.values()]
    )
    xyz, *indices = (np.asarray(x)[0] for x in probe(prepared[None]))
    reaches = [np.linalg.norm(xyz[graph] - xyz[:, None], axis=-1).mean(axis=1) for graph in indices]
    chosen = (reaches[-1] - sum(reaches[:-1])).argmax()
    found = {title: xyz[graph[chosen]] for title, graph in zip(graphs, indices, strict=True)}
    return Neighbours(np.asarray(prepared)[:, :3], xyz[chosen], found)


def _backbone_layers(classifier: Classifier) -> dict[str, Any]:
    backbone = _layers(classifier.model).get("backbone")
    return _layers(backbone) if isinstance(backbone, keras.Model) else {}


def _layers(model: keras.Model) -> dict[str, Any]:
    return {layer.name: layer for layer in model.layers}
