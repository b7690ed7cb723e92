"""Scores a model on the same meshes, captured in different ways.

    python -m experiments.capture MESHES > experiments/results/capture.json

MESHES holds class folders of OFF files, whose shapes the model must not have trained on.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
import trimesh
from scipy.spatial.transform import Rotation

from pc_lnl.inference.loading import load_classifier
from pc_lnl.inference.predictor import CloudLike
from pc_lnl.ops import farthest_points

_spread = tf.function(lambda points: farthest_points(points, 1024), autograph=False)


def captures(file: Path, seed: int) -> Iterator[tuple[str, CloudLike]]:
    """One mesh as different tools would deliver it."""
    random = np.random.default_rng(seed)
    dense = trimesh.sample.sample_surface(
        trimesh.load_mesh(file, process=False), 100_000, seed=seed + 1
    )[0]
    dense = dense - dense.mean(axis=0)
    dense /= np.linalg.norm(dense, axis=1).max()
    yield "mesh file", file
    yield "100,000 points", dense
    yield "1,024 random points", dense[:1024]
    yield "1,024 farthest points", dense[np.asarray(_spread(dense[None, :10_000]))[0]]
    yield "256 random points", dense[:256]

    scan = Rotation.from_euler("z", random.uniform(0, 2 * np.pi)).apply(dense[:20_000])
    for centre in random.choice(scan, 3):
        scan = scan[np.linalg.norm(scan - centre, axis=1) > 0.2]
    strays = random.uniform(-2, 2, (len(scan) // 100, 3))
    yield "scan", np.vstack([random.normal(scan, 0.01), strays])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("meshes", metavar="MESHES", type=Path)
    parser.add_argument("--model", default="modelnet40")
    args = parser.parse_args()
    model = load_classifier(args.model)
    right: dict[str, list[bool]] = {}
    for seed, file in enumerate(sorted(args.meshes.glob("*/*.off"))):
        clouds = dict(captures(file, seed))
        for name, guess in zip(clouds, model.predict(clouds.values()).argmax(axis=1), strict=True):
            right.setdefault(name, []).append(model.class_names[guess] == file.parent.name)
    accuracies = {name: float(np.mean(answers)) for name, answers in right.items()}
    print(json.dumps({"meshes": len(right["scan"]), "oa": accuracies}, indent=2))


if __name__ == "__main__":
    main()
