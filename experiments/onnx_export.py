"""Compares a classifier's ONNX file with the Keras model, and times it beside the SavedModel.

    taskset -c 0 python -m experiments.onnx_export MODEL MODELNET40_TEST.h5

Both runtimes get one thread, and take turns. It prints one JSON object.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import onnxruntime
import tensorflow as tf
import trimesh

import pc_lnl
from experiments.benchmark.measuring import seconds
from pc_lnl.inference.loading import load_classifier

SIZES = (10, 1024, 10_000, 200_000)
SURVEY_ORIGIN = np.array([5e5, 4.5e6, 300])


def agreement(actual: np.ndarray, expected: np.ndarray) -> dict[str, Any]:
    """`margins` has the lead of the Keras model's label, for each cloud that gets another."""
    differences = np.abs(actual - expected).max(axis=1)
    second, best = np.sort(expected)[:, -2:].T
    return {
        "clouds": len(expected),
        "margins": (best - second)[actual.argmax(axis=1) != expected.argmax(axis=1)].tolist(),
        "median_difference": float(np.median(differences)),
        "above_1e-4": int(np.sum(differences > 1e-4)),
        "largest_difference": float(differences.max()),
    }


def in_turns(ours: Callable[[], Any], other: Callable[[], Any], turns: int) -> dict[str, Any]:
    """Each call's median milliseconds, and the quartiles of their ratio, once warmed up."""
    times = np.array([(seconds(ours), seconds(other)) for _ in range(turns + 1)])[1:]
    return {
        "milliseconds": np.median(1000 * times, axis=0).round(1).tolist(),
        "ratio": np.percentile(times[:, 0] / times[:, 1], [25, 50, 75]).round(2).tolist(),
    }


def surveyed(clouds: np.ndarray, count: int) -> np.ndarray:
    """So many points near each cloud's own, 2 m across, far from the origin."""
    random = np.random.default_rng(0)
    points = clouds[:, np.resize(np.arange(clouds.shape[1]), count)]
    return points + random.normal(0, 0.005, points.shape) + SURVEY_ORIGIN


def time_requests(file: Path, version: Path, clouds: np.ndarray) -> dict[int, Any]:
    """One raw cloud through ONNX Runtime, and through the SavedModel."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, loaded = onnxruntime.InferenceSession(file, options), tf.saved_model.load(str(version))
    return {
        size: in_turns(
            partial(session.run, None, {"points": (points := surveyed(clouds[:1], size))}),
            partial(loaded.signatures["serving_default"], points=tf.constant(points)),
            turns=100,
        )
        for size in SIZES
    }


def time_command(file: Path) -> dict[str, Any]:
    """`pc-lnl predict` on one mesh, and an import of TensorFlow, each in a new process."""
    trimesh.creation.torus(1, 0.3).export(mesh := file.with_name("ring.off"))
    launch = partial(subprocess.run, check=True, capture_output=True)
    return in_turns(
        partial(launch, [sys.executable, "-m", "pc_lnl", "predict", mesh, "--model", file]),
        partial(launch, [sys.executable, "-c", "import tensorflow"]),
        turns=5,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("test", type=Path, help="an HDF5 file with the clouds as `data`, Z up")
    args = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    classifier = load_classifier(args.model)
    with h5py.File(args.test) as stored:
        clouds = stored["data"][:].astype(np.float64)
    with tempfile.TemporaryDirectory() as folder:
        file = pc_lnl.export(classifier, Path(folder, "model.onnx"))
        exported = pc_lnl.load_any(file)
        sets = {"test": clouds} | {str(size): surveyed(clouds[::100], size) for size in SIZES}
        figures = {
            "megabytes": round(file.stat().st_size / 1e6, 1),
            "agreement": {
                name: agreement(exported.predict(x), classifier.predict(x))
                for name, x in sets.items()
            },
            "requests": time_requests(file, pc_lnl.export(classifier, folder), clouds),
            "command": time_command(file),
        }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
