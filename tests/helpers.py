import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
TINY = {"num_points": 256, "centres": 64, "k": 12, "num_blocks": 1, "width": 0.5, "batch_size": 16}


def blob(seed, count=50):
    """Points with no ties and no symmetry."""
    return np.random.default_rng(seed).normal(size=(count, 3)) * [1, 0.6, 0.3]


def write_folder(root, names, count=50):
    """Saves a different cloud under each relative name, as .npy or as text."""
    for seed, name in enumerate(names):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (np.save if path.suffix == ".npy" else np.savetxt)(path, blob(seed, count))
    return root


def python(*arguments, check=True, **options):
    """Runs Python in a new process that can import the checkout."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert process.returncode == 0 or not check, process.stderr[-3000:]
    return process


def disguises(cloud):
    """The same shape, as different users would send it."""
    random = np.random.default_rng(0)
    return {
        "shuffled": random.permutation(cloud),
        "sorted": cloud[np.argsort(cloud[:, 0])],
        "millimetres": cloud * 1000,
        "surveyed": cloud + np.array([5e5, 4.5e6, 0]),
        "repeated": np.vstack([cloud, cloud[random.integers(len(cloud) // 2, size=len(cloud))]]),
        "with gaps": np.vstack([[[np.nan] * 3], cloud, [[1e9, np.inf, 0]]]),
    }
