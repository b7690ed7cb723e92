"""Builds any of the networks without its head."""

from typing import Unpack

import keras

from pc_lnl.config import NETWORKS, Network, check_names, network_settings
from pc_lnl.config.keywords import NetworkKeywords
from pc_lnl.models import accurate, dgcnn, fast, paper, pyramid

DEFINITIONS = {
    "fast": fast,
    "accurate": accurate,
    "paper": paper,
    "dgcnn": dgcnn,
    "pyramid": pyramid,
}
"""Each network's module, with its `stages` and, for objects, `HEAD_UNITS` and `HEAD_DROPOUT`."""


def build_backbone(
    model: str = Network.model,
    channels: int = 3,
    normals: bool = False,
    **options: Unpack[NetworkKeywords],
) -> keras.Model:
    """Builds a network without its head. The arguments are those of `build_model`.

    >>> pc_lnl.build_backbone("paper", k=16)(clouds)["descriptor"]

    Returns:
        A model from `(batch, points, channels)` to a dict. `stage_positions` and `stage_features`
        list the `(batch, points kept, ...)` outputs at each resolution, finest first.
        `point_features` are the last stage's, and `descriptor` is their maximum and mean.
    """
    check_names(options, *NETWORKS.values())
    network = network_settings({"model": model, **options})
    if channels < (least := 6 if normals else 3):
        raise ValueError(f"`channels` must be at least {least}. Received: channels={channels}")
    points = keras.Input((None, channels), name="points")
    stages = DEFINITIONS[network.model].stages(points, network, normals)
    features = keras.layers.Identity(name="point_features")(stages[-1].features)
    pooled = [keras.ops.max(features, axis=1), keras.ops.mean(features, axis=1)]
    outputs = {
        "descriptor": keras.layers.Concatenate(name="descriptor")(pooled),
        "point_features": features,
        "stage_positions": [stage.positions for stage in stages],
        "stage_features": [stage.features for stage in stages],
    }
    return keras.Model(points, outputs, name="backbone")
