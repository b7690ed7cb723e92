"""Finds how much a classifier refuses of its own test shapes, and of what is no such object.

    python -m experiments.unknown_kinds MODELNET40 SCENES > experiments/results/unknown_kinds.json

SCENES holds classified airborne LAS files, in any subfolders.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import laspy
import numpy as np

import pc_lnl
from pc_lnl.inference.loading import load_classifier
from pc_lnl.storage.novelty import THRESHOLD

_COUNT, _GROUND = 200, 2


def squares(
    scans: list[np.ndarray], sides: tuple[float, float], random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Cut-outs with a side in this range, around random points of random scans."""
    for _ in range(_COUNT):
        points = scans[random.integers(len(scans))]
        offsets = points[:, :2] - random.choice(points)[:2]
        inside = points[(np.abs(offsets) < random.uniform(*sides) / 2).all(axis=1)]
        if len(inside) >= 32:
            yield inside


def blobs(random: np.random.Generator) -> Iterator[np.ndarray]:
    """Gaussian or uniform, of 100 to 10,000 points, and up to twice as long as wide."""
    for i in range(_COUNT):
        shape = (int(100 * 100 ** random.random()), 3)
        points = random.normal(size=shape) if i % 2 else random.random(shape)
        yield points * random.uniform(1, 2, 3)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", metavar="MODELNET40")
    parser.add_argument("scenes", metavar="SCENES", type=Path)
    parser.add_argument("--model", default="modelnet40")
    args = parser.parse_args()
    model, random = load_classifier(args.model), np.random.default_rng(1)
    files = [laspy.read(file) for file in sorted(args.scenes.rglob("*.laz"))]
    whole = [file.xyz for file in files]
    ground = [x for file in files if len(x := file.xyz[file.classification == _GROUND])]
    kinds = {
        "whole tiles": whole,
        "squares of a tile, 20 to 100 m": squares(whole, (20, 100), random),
        "ground patches, 3 to 20 m": squares(ground, (3, 20), random),
        "random blobs": blobs(random),
    }
    scores = pc_lnl.evaluate(model, args.data).summary()
    figures = {"test shapes": {"count": scores["count"], "refused": scores["refused"]}}
    for name, clouds in kinds.items():
        refused = model.novelty(clouds) > THRESHOLD
        figures[name] = {"count": len(refused), "refused": float(refused.mean())}
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
