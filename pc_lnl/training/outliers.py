"""Generated clouds that are no object: shapeless swarms of points, and patches of terrain."""

import numpy as np
import tensorflow as tf

from pc_lnl.config import Preparation
from pc_lnl.preparation.objects import prepare

_FEWEST_POINTS, _MOST_POINTS = 64, 4096


def outliers(count: int, num_points: int) -> np.ndarray:
    """Prepared positions, always the same: half of each kind, from sparse to dense."""
    random = np.random.default_rng(0)
    settings = Preparation(num_points=num_points, attributes=(), real_size=False)
    sizes = random.permutation(np.geomspace(_FEWEST_POINTS, _MOST_POINTS, count).astype(int))
    clouds = [(_swarm if i % 2 else _terrain)(size, random) for i, size in enumerate(sizes)]
    raw = tf.data.Dataset.from_tensor_slices(
        tf.RaggedTensor.from_row_lengths(np.vstack(clouds), sizes)
    )
    return next(raw.map(lambda cloud: prepare(cloud, settings)).batch(count).as_numpy_iterator())


def _swarm(count: int, random: np.random.Generator) -> np.ndarray:
    """Fills a ball, a box or a Gaussian, or up to four of them, in proportions of up to 3 to 1."""
    gaussian = random.normal(size=(count, 3))
    radii = random.random((count, 1)) ** (1 / 3) / np.linalg.norm(gaussian, axis=1, keepdims=True)
    points = (gaussian, 2 * radii * gaussian, random.uniform(-2, 2, (count, 3)))[random.integers(3)]
    centres = random.normal(0, 2, (random.choice([1, 1, 1, 2, 3, 4]), 3))
    points = points + centres[random.integers(len(centres), size=count)]
    return points * 3 ** (random.random() * random.random(3))


def _terrain(count: int, random: np.random.Generator) -> np.ndarray:
    """A rectangle or a disc with a slope, waves, roughness, gaps and things that stand on it."""
    plan = random.uniform(-1, 1, (8 * count, 2))
    kept = np.linalg.norm(plan, axis=1) < random.choice([1, 2])
    heights = plan @ random.normal(0, 0.3 * random.random() ** 2, 2)
    for _ in range(3):
        wave = np.sin(plan @ random.normal(0, 3, 2) + random.uniform(0, 2 * np.pi))
        heights += 0.06 * random.random() ** 3 * wave
    heights += random.normal(0, 0.02 * random.random() ** 2, len(plan))
    for _ in range(random.choice([0, 0, 2, 8])):
        inside = (np.abs(plan - random.uniform(-1, 1, 2)) < random.uniform(0.05, 0.4, 2)).all(
            axis=1
        )
        heights += (
            inside
            * random.uniform(0, 0.4)
            * (1 if random.random() < 0.5 else random.random(len(plan)))
        )
    for _ in range(random.choice([0, 0, 1, 2])):
        kept &= np.linalg.norm(plan - random.uniform(-1, 1, 2), axis=1) > random.uniform(0.1, 0.6)
    plan *= [1, 3 ** -(random.random() ** 2)]
    angle = random.uniform(0, 2 * np.pi) * random.integers(2)
    plan = plan @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return np.column_stack([plan, heights])[np.argsort(~kept, kind="stable")[:count]]
