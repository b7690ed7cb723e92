"""Measures a model of airborne scans, for its card.

    python -m experiments.aerial FRANCE NETHERLANDS [--model aerial]

FRANCE has the folders train and test. NETHERLANDS holds AHN3 tiles.
"""

import argparse
import copy
import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import pc_lnl
from experiments import record
from pc_lnl.evaluation.scenes import SceneScores, matched
from pc_lnl.inference.scenes import ScenePredictor
from tfrecords_tools import Classes, Scene, read_scene

DUTCH = Classes(("ground", "building", "the rest"), ((2,), (6,), (1, 5)))
"""AHN3 gives vegetation the code 1, as it does all other things."""


def thinned(scene: Scene, density: float) -> Scene:
    """A random sample with so many points for each square metre that the scene covers."""
    area = 4 * len(np.unique(scene.points[:, :2] // 2, axis=0))
    draws = np.random.default_rng(0).random(len(scene.points))
    return scene.take(np.flatnonzero(draws < density * area / len(draws)))


CHANGES: dict[str, Callable[[Scene], Scene]] = {
    "as it is": lambda scene: scene,
    "without return numbers": lambda scene: dataclasses.replace(scene, attributes={}),
    "4 points a m²": lambda scene: thinned(scene, 4),
    "2 points a m²": lambda scene: thinned(scene, 2),
}


def score(model: ScenePredictor, scenes: list[Scene], classes: Classes) -> dict[str, float]:
    """mIoU and each class's IoU."""
    (names, merging), parts = matched(model.classes, classes), []
    for scene in scenes:
        assert scene.codes is not None
        labels, probabilities = classes.labels(scene.codes), model.predict(scene) @ merging
        known = scene.valid & (labels >= 0)
        parts.append(SceneScores.of(names, labels[known], probabilities[known]))
    scores = SceneScores.joined(parts)
    each = {name: figures["iou"] for name, figures in scores.per_class.items()}
    return {"miou": scores.miou, "oa": scores.oa, "ece": scores.ece, **each}


def changed_labels(model: pc_lnl.Segmenter, scene: Scene) -> dict[str, float]:
    """The share of the labels that each change which should not matter does change."""
    rows = np.c_[scene.points, scene.attributes["returns"]][scene.valid]
    order = np.random.default_rng(0).permutation(len(rows))
    windowed = copy.copy(model)
    windowed.window_points = len(rows) // 4
    with tempfile.TemporaryDirectory() as scratch:
        served = tf.saved_model.load(str(pc_lnl.export(model, scratch)))
        exported = served.signatures["serving_default"](points=tf.constant(rows[None]))
    others = {
        "shuffling": model.predict(rows[order])[np.argsort(order)],
        "a new origin": model.predict(rows + np.array([123_456.789, -7654.321, 55.5, 0, 0])),
        "smaller windows": windowed.predict(rows),
        "the export": np.asarray(exported["probabilities"][0]),
    }
    usual = model.predict(rows).argmax(axis=1)
    return {name: float(np.mean(x.argmax(axis=1) != usual)) for name, x in others.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("france", type=Path)
    parser.add_argument("netherlands", type=Path)
    parser.add_argument("--model", default="aerial")
    parser.add_argument("--out", type=Path, default=record.RESULTS / "aerial.json")
    args = parser.parse_args()
    model = pc_lnl.load(args.model)
    assert isinstance(model, pc_lnl.Segmenter)
    sets = {
        "France": (args.france / "test", model.classes),
        "Netherlands": (args.netherlands, DUTCH),
    }
    for title, (folder, classes) in sets.items():
        scenes = [read_scene(file) for file in sorted(folder.glob("*.laz"))]
        scores = {name: score(model, [*map(f, scenes)], classes) for name, f in CHANGES.items()}
        changed = changed_labels(model, max(scenes, key=lambda scene: len(scene.points)))
        record.add(args.out, title, {"scores": scores, "changed": changed, **record.provenance()})


if __name__ == "__main__":
    main()
