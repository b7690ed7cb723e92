"""Trains on a few examples with default settings, and scores the rest. The same command resumes.

    python -m experiments.small_sets SYDNEY MESHES MODELNET40 [--rows tumbled_meshes]

MESHES holds class folders of ModelNet10's OFF files, which no shipped model was trained on. Each
row is the mean of five draws, and goes into results/small_sets.json.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.ensemble import RandomForestClassifier

import pc_lnl
from experiments import record
from pc_lnl.evaluation.metrics import Scores
from tfrecords_tools.readers import read_cloud

DRAWS = 5
SYDNEY_READING: dict[str, Any] = {"up": "-z", "columns": "time,intensity,laser,x,y,z"}

type Classes = dict[str, list[np.ndarray]]
type Draw = tuple[Classes, Classes]
"""The clouds to train on, and those to score."""


def read_classes(folder: Path, pattern: str, **reading: Any) -> Classes:
    """Upright points, by the name of each file's folder."""
    classes: Classes = {}
    for file in sorted(folder.rglob(pattern)):
        classes.setdefault(file.parent.name, []).append(read_cloud(file, **reading).points)
    return classes


def read_test_shapes(folder: Path) -> Classes:
    """ModelNet40's test split, of which the shipped models have seen no shape."""
    with h5py.File(folder / "test.h5") as file:
        clouds, labels = file["data"][:], file["label"][:, 0]
    names = (folder / "shape_names.txt").read_text().split()
    return {name: list(clouds[labels == label]) for label, name in enumerate(names)}


def split(classes: Classes, counts: dict[str, int], random: np.random.Generator) -> Draw:
    """So many clouds of each named class, and its others."""
    orders = {name: random.permutation(len(classes[name])) for name in counts}
    return (
        {name: [classes[name][i] for i in order[: counts[name]]] for name, order in orders.items()},
        {name: [classes[name][i] for i in order[counts[name] :]] for name, order in orders.items()},
    )


def tumbled(classes: Classes, random: np.random.Generator) -> Classes:
    """Each cloud in a random orientation."""
    return {
        name: [Rotation.random(rng=random).apply(cloud) for cloud in clouds]
        for name, clouds in classes.items()
    }


def forest_accuracy(draw: Draw) -> float:
    """A random forest on features that no rotation changes: proportions and distances."""

    def features(cloud: np.ndarray) -> np.ndarray:
        points = np.random.default_rng(0).choice(cloud - cloud.mean(axis=0), 2048)
        spreads = np.sqrt(np.linalg.eigvalsh(np.cov(points.T)).clip(0))
        lengths = np.linalg.norm([points, points - np.roll(points, 1, axis=0)], axis=2)
        quantiles = np.quantile(lengths, np.linspace(0.02, 0.98, 16), axis=1)
        return np.concatenate([spreads, quantiles.ravel()]) / lengths[0].mean()

    train, test = (
        zip(*((features(x), name) for name in own for x in own[name]), strict=True) for own in draw
    )
    return float(RandomForestClassifier(300, random_state=0).fit(*train).score(*test))


def measure(draw: Draw, folder: Path, **options: Any) -> dict[str, float]:
    """Saves the clouds as a user's folder, then trains and scores."""
    for part, classes in zip(("train", "test"), draw, strict=True):
        for name, clouds in classes.items():
            (folder / "data" / part / name).mkdir(parents=True, exist_ok=True)
            for i, cloud in enumerate(clouds):
                np.save(folder / "data" / part / name / f"{i}.npy", cloud)
    start = time.monotonic()
    model = pc_lnl.train(folder / "data", folder / "run", **options)
    seconds = time.monotonic() - start
    scores = pc_lnl.evaluate(model, folder / "data")
    assert isinstance(scores, Scores)
    rarest = min(draw[0], key=lambda name: len(draw[0][name]))
    return {
        **{key: scores.summary()[key] for key in ("oa", "macc", "ece")},
        "rarest": scores.per_class[rarest]["accuracy"],
        "forest": forest_accuracy(draw),
        "seconds": seconds,
    }


def draws(sydney: Classes, meshes: Classes, shapes: Classes) -> dict[str, Callable[..., Draw]]:
    """By row, a function from a random generator to a draw."""

    def some(classes: Classes, count: int, random: np.random.Generator) -> list[str]:
        return random.choice(sorted(classes), count, replace=False).tolist()

    large = {name: clouds for name, clouds in shapes.items() if len(clouds) == 100}
    return {
        "sydney": lambda random: split(sydney, dict.fromkeys(sydney, 5), random),
        "tumbled_meshes": lambda random: split(
            tumbled(meshes, random), dict.fromkeys(some(meshes, 5, random), 8), random
        ),
        "tumbled_sydney": lambda random: split(
            tumbled(sydney, random), dict.fromkeys(some(sydney, 5, random), 8), random
        ),
        "skewed": lambda random: split(shapes, {"dresser": 54, "night_stand": 6}, random),
        "calibration": lambda random: split(
            large, dict.fromkeys(some(large, 8, random), 50), random
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("sydney", "meshes", "modelnet40"):
        parser.add_argument(name, metavar=name.upper(), type=Path)
    parser.add_argument("--rows", nargs="+", help="run only these")
    parser.add_argument("--runs", type=Path, default=Path("runs/small_sets"))
    args = parser.parse_args()
    rows = draws(
        read_classes(args.sydney, "*.csv", **SYDNEY_READING),
        read_classes(args.meshes, "*.off"),
        read_test_shapes(args.modelnet40),
    )
    file = record.RESULTS / "small_sets.json"
    for row in args.rows or rows:
        options = {"orientation": "any"} if row.startswith("tumbled") else {}
        for seed in range(DRAWS):
            if (name := f"{row}_{seed}") not in record.read(file):
                figures = measure(
                    rows[row](np.random.default_rng(seed)), args.runs / name, **options
                )
                record.add(file, name, figures | record.provenance())


if __name__ == "__main__":
    main()
