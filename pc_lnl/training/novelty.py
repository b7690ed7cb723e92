"""Sums up a classifier's training clouds, and finds how far from them a known object may lie."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np
from scipy import stats
from scipy.cluster import hierarchy

from pc_lnl.layers import RandomScan
from pc_lnl.storage.novelty import Novelty, unit
from pc_lnl.training.callbacks import reseed
from pc_lnl.training.statistics import AsInTraining

_PASSES = 4
"""A small class's clouds are taken so many times, to be augmented in different ways."""

MOST_OUTLIERS = 1024
_FEWEST_OUTLIERS = 64

_CLOUDS_OF_A_CLASS, _PROTOTYPES_OF_A_CLASS = 64, 4
_MOST_HELD_OUT = 1000
_FALSE_ALARMS = 0.01
"""The share of known objects that each of the two tests may refuse."""

_RIDGE = 0.4
"""In units of the descriptors' total variance."""

_FEWEST_HELD_OUT = 10
_MARGIN = 1.5
"""Without that many held-out clouds, the reach is this many times the training clouds' own."""

_BATCH = 32


def fit_novelty(
    network: keras.Model,
    augmentations: Sequence[keras.Layer],
    batches: Callable[[range], Any],
    held_out: np.ndarray | None,
    outliers: Callable[[int], np.ndarray],
) -> Novelty:
    """Fits both tests of a `Novelty`.

    Args:
        network: trained, with a layer named `descriptor`.
        augmentations: those of its training.
        batches: for a range of epochs, training clouds with their labels or shares of each class.
        held_out: prepared clouds of the known classes, which the network has not trained on.
        outliers: makes that many prepared clouds of no class, without attributes.
    """
    clouds, labels = _of_each_class(batches(range(_PASSES)))
    describer = keras.Model(network.inputs[0], network.get_layer("descriptor").output)
    describer.jit_compile = keras.config.backend() != "tensorflow"

    def describe(clouds: np.ndarray) -> np.ndarray:
        return np.asarray(unit(_in_batches(describer, clouds)))

    # A known object's sparse scan is rough, but it is no swarm of points.
    scans = describe(_changed(clouds[::5], [RandomScan(1.0)]))
    clouds[::2] = _changed(clouds[::2], augmentations)
    known = describe(clouds)
    count = int(np.clip(len(clouds), _FEWEST_OUTLIERS, MOST_OUTLIERS))
    strangers = np.resize(clouds, (count, *clouds.shape[1:]))  # for the attributes
    strangers[..., :3] = outliers(count)
    prototypes = np.concatenate([_centres(known[labels == x]) for x in np.unique(labels)])
    weights, bias = _separate(np.concatenate([known, scans]), describe(strangers))

    if held_out is not None and len(held_out) >= _FEWEST_HELD_OUT:
        checked = [known, describe(held_out[:: len(held_out) // _MOST_HELD_OUT + 1])]
        centres, margin = prototypes, 1.0
    else:
        # A few clouds are their own prototypes, so their class's mean shows their spread.
        checked, margin = [known], _MARGIN
        centres = unit(np.stack([known[labels == x].mean(axis=0) for x in np.unique(labels)]))
    distances = (np.maximum(1 - (rows @ centres.T).max(axis=1), 1e-4) for rows in checked)
    reach = margin * np.exp(max(_upper_bound(np.log(x)) for x in distances))
    limit = max(0.5, *(_upper_bound(rows @ weights + bias) for rows in checked))
    return Novelty.of(prototypes, reach, weights / limit, bias / limit)


def _in_batches(model: keras.Model, clouds: np.ndarray) -> np.ndarray:
    """The model's outputs, from batches of one shape, so that it compiles once."""
    batches = np.split(clouds, range(_BATCH, len(clouds), _BATCH))
    outputs = [model.predict_on_batch(np.resize(x, (_BATCH, *x.shape[1:]))) for x in batches]
    return np.concatenate(outputs)[: len(clouds)]


def _changed(clouds: np.ndarray, layers: Sequence[keras.Layer]) -> np.ndarray:
    model = AsInTraining(list(layers))
    reseed(model, [0])
    return _in_batches(model, clouds)


def _of_each_class(
    batches: Iterable[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    """The first clouds of each class, so that a rare one is not missed."""
    clouds, labels, counts = [], [], Counter[int]()
    for batch, targets in batches:
        targets = np.asarray(targets)
        numbers = targets.argmax(axis=1) if targets.ndim == 2 else targets
        for cloud, label in zip(np.asarray(batch), numbers.tolist(), strict=True):
            counts[label] += 1
            if counts[label] <= _CLOUDS_OF_A_CLASS:
                clouds.append(cloud.copy())
                labels.append(label)
    return np.stack(clouds), np.array(labels)


def _centres(descriptors: np.ndarray) -> np.ndarray:
    """The mean directions of a class's clusters."""
    if len(descriptors) == 1:
        return descriptors
    tree = hierarchy.linkage(descriptors, "ward")
    clusters = hierarchy.fcluster(tree, _PROTOTYPES_OF_A_CLASS, "maxclust")
    return unit(np.stack([descriptors[clusters == x].mean(axis=0) for x in np.unique(clusters)]))


def _separate(known: np.ndarray, generated: np.ndarray) -> tuple[np.ndarray, float]:
    """A ridge regression to 0 for the known descriptors and 1 for the generated ones."""
    rows = np.concatenate([known, generated], dtype=np.float64)
    targets = np.arange(len(rows)) >= len(known)
    centred = rows - rows.mean(axis=0)
    covariance = centred.T @ centred
    ridge = (_RIDGE * np.trace(covariance) / len(rows) + 1e-9) * np.eye(len(covariance))
    weights = np.linalg.solve(covariance + ridge, centred.T @ targets)
    return weights, float(targets.mean() - rows.mean(axis=0) @ weights)


def _upper_bound(values: np.ndarray) -> float:
    """What a further value exceeds only as a false alarm.

    From few values it is Student's prediction bound, which is the wider the fewer there are.
    """
    if len(values) * _FALSE_ALARMS >= 2:
        return float(np.quantile(values, 1 - _FALSE_ALARMS))
    factor = stats.t.isf(_FALSE_ALARMS, len(values) - 1) * np.sqrt(1 + 1 / len(values))
    return float(values.mean() + factor * values.std(ddof=1))
