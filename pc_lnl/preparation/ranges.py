"""Measures the size, colour and intensity of prepared clouds, and holds new ones to that range."""

import tensorflow as tf

from pc_lnl.config import Preparation, Scales
from pc_lnl.config.scales import MARGIN
from tfrecords_tools.conventions import ATTRIBUTES

_LIKELY_CAUSES = {
    "size": "it is probably in another unit; convert it to that of the training files",
    "intensity": "it probably has another bit depth or scanner; rescale it to that range",
    "colour": "it probably has another bit depth than its format says; rescale it",
}


def levels(cloud: tf.Tensor, settings: Preparation) -> dict[str, tf.Tensor]:
    """A prepared cloud's radius, and its highest colour and intensity, as far as it has them."""
    found, start = {}, 3
    for name in settings.attributes:
        end = start + len(ATTRIBUTES[name])
        if name in _LIKELY_CAUSES:
            found[name] = tf.reduce_max(tf.abs(cloud[:, start:end]))
        start = end
    return found | ({"size": tf.exp(cloud[0, -1])} if settings.real_size else {})


def measure_ranges(pairs: tf.data.Dataset, settings: Preparation) -> dict[str, list[float]]:
    """The lowest and the highest of each level, in pairs of a prepared cloud and its label."""
    if not (settings.real_size or _LIKELY_CAUSES.keys() & settings.attributes):
        return {}
    each = pairs.map(lambda cloud, _: levels(cloud, settings)).batch(len(pairs) + 1)
    return {k: [float(x.min()), float(x.max())] for k, x in next(each.as_numpy_iterator()).items()}


def range_conditions(
    cloud: tf.Tensor, settings: Preparation, scales: Scales
) -> dict[str, tf.Tensor]:
    """What a prepared cloud must meet, each by the reason to refuse one that does not."""
    conditions, found = {}, levels(cloud, settings)
    for name, (low, high) in reversed([*scales.ranges.items()]):
        tail = f"the training clouds' range of {low:.3g} to {high:.3g}: {_LIKELY_CAUSES[name]}"
        conditions[f"its {name} is far above {tail}"] = ~(found[name] > high * MARGIN)
        conditions[f"its {name} is far below {tail}"] = ~(found[name] < low / MARGIN)
    return conditions


def objection(cloud: tf.Tensor, settings: Preparation, scales: Scales) -> tf.Tensor:
    """Why the model cannot answer for a prepared cloud, as a string that is empty if it can."""
    text = tf.constant("")
    for reason, holds in reversed(range_conditions(cloud, settings, scales).items()):
        text = tf.where(holds, text, reason)
    return text
