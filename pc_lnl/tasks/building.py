"""Finds the task of a network, and builds the network with that task's head."""

from typing import Unpack

import keras

from pc_lnl.config import NETWORKS, Config, Network, check_names, network_settings
from pc_lnl.config.keywords import NetworkKeywords
from pc_lnl.layers.base import positive
from pc_lnl.tasks.classification import Classification
from pc_lnl.tasks.segmentation import Segmentation
from pc_lnl.tasks.task import Task

TASKS: dict[str, type[Task]] = {"classification": Classification, "segmentation": Segmentation}


def task_of(config: Config, num_classes: int) -> Task:
    """The task of a run."""
    return TASKS[config.task](config, num_classes)


def build_model(
    model: str = Network.model,
    num_classes: int = 40,
    channels: int = 3,
    normals: bool = False,
    **options: Unpack[NetworkKeywords],
) -> keras.Model:
    """Builds a network from prepared clouds, `(batch, points, channels)`, to logits.

    >>> pc_lnl.build_model("paper", num_classes=10, k=16, interaction=False)

    Args:
        model: `"fast"`, `"accurate"`, `"paper"` or `"dgcnn"`, which give logits for each cloud, or
            `"pyramid"`, which gives them for each point.
        num_classes: how many logits.
        channels: 3 for positions alone. Further channels are attributes, of any scale.
        normals: whether channels 3 to 5 are normals, which `fast` rotates with the points.
        **options: the network's settings, such as `k`, `num_blocks` and `width`.
    """
    check_names(options, *NETWORKS.values())
    network = network_settings({"model": model, **options})
    return TASKS[network.task].build(
        network, positive("num_classes", num_classes), channels, normals
    )
