"""Times the networks beside the textbook DGCNN, in one run. Use an idle machine.

python -m experiments.benchmark --out experiments/results/benchmark.json
"""

import argparse
import json
import os
import platform
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import pc_lnl
from experiments.baseline import build_baseline

CLASSES = 40
NETWORKS = ("fast", "dgcnn", "paper")


def seconds_per_call(call: Callable[[], Any], budget: float) -> float:
    """The best of at least three calls, over about `budget` seconds, after one that compiles."""
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        times.append(timeit.timeit(call, number=1))
    return min(times)


def time_steps(
    model: keras.Model, clouds: np.ndarray, budget: float
) -> dict[str, dict[str, float]]:
    """Clouds per second in `predict_on_batch` and `train_on_batch`, with XLA and without."""
    labels = np.arange(len(clouds)) % CLASSES
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    calls = {
        "inference": lambda: model.predict_on_batch(clouds),
        "training": lambda: model.train_on_batch(clouds, labels),
    }
    speeds: dict[str, dict[str, float]] = {task: {} for task in calls}
    for mode in ("xla", "plain"):
        model.compile(keras.optimizers.SGD(0.01, momentum=0.9), loss, jit_compile=mode == "xla")
        for task, call in calls.items():
            speeds[task][mode] = len(clouds) / seconds_per_call(call, budget)
    return speeds


def time_export(model: keras.Model, cloud: np.ndarray, budget: float) -> dict[str, float]:
    """One-cloud requests per second. Ours include the preparation; the baseline has none."""
    with tempfile.TemporaryDirectory() as folder:
        if model.name == "baseline":
            model.export(folder, verbose=False)
            version, points = Path(folder), tf.constant(cloud[None])
        else:
            settings = pc_lnl.Preparation(num_points=len(cloud))
            classifier = pc_lnl.Classifier(model, [str(i) for i in range(CLASSES)], settings)
            version, points = (
                pc_lnl.export(classifier, folder),
                tf.constant(cloud[None], tf.float64),
            )
        loaded = tf.saved_model.load(str(version))
        serve = loaded.signatures["serving_default"]
        return {"plain": 1 / seconds_per_call(lambda: serve(points=points), budget)}


def run(
    networks: list[str], batch: int, points: int, budget: float, export: bool
) -> dict[str, Any]:
    """Each network's speeds, and the ratio of its better mode to the baseline's."""
    directions = np.random.default_rng(0).normal(size=(batch, points, 3)).astype(np.float32)
    clouds = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    clouds *= [1, 0.7, 0.5]
    results: dict[str, Any] = {}
    for name in ("baseline", *networks):
        model = (
            build_baseline(CLASSES, points)
            if name == "baseline"
            else pc_lnl.build_model(name, CLASSES)
        )
        results[name] = speeds = time_steps(model, clouds, budget)
        if export:
            speeds["export"] = time_export(model, clouds[0], budget)
        for task, modes in speeds.items():
            best, base = (
                max(x.get("xla", 0), x["plain"]) for x in (modes, results["baseline"][task])
            )
            modes["ratio"] = best / base
            print(f"{name:9}{task:10}{best:8.1f} clouds/s {best / base:6.1f} x", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--batch-size", type=int, default=12)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--seconds", type=float, default=3, help="spent on each figure")
    parser.add_argument("--export", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--out", type=Path, help="where to write the figures as JSON")
    args = parser.parse_args()
    speeds = run(args.networks, args.batch_size, args.points, args.seconds, args.export)
    if args.out:
        machine = {"cores": os.cpu_count(), "processor": platform.machine()}
        machine |= {"gpus": len(tf.config.list_physical_devices("GPU"))}
        versions = {"tensorflow": tf.__version__, "keras": keras.__version__}
        setup = {"batch_size": args.batch_size, "points": args.points, **machine, **versions}
        args.out.write_text(json.dumps({**setup, "clouds_per_second": speeds}, indent=2) + "\n")


if __name__ == "__main__":
    main()
