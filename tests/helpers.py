import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
EPOCHS = 40
TINY = {"num_points": 256, "centres": 32, "k": 12, "num_blocks": 1, "width": 0.5, "batch_size": 16}
TINY_SCENES = {"task": "segmentation", "num_points": 1024, "k": 6, "num_blocks": 1, "width": 0.25}
SMALLEST = {"model": "dgcnn", "num_points": 32, "k": 3, "num_blocks": 1, "width": 0.1}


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


def start(*arguments, env=None, **options):
    """Starts Python in a new process that can import the checkout."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, **pipes, **options)


def finish(process, check=True):
    """Waits for a started process, and never leaves it running."""
    try:
        out, messages = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0 or not check, messages[-3000:]
    return subprocess.CompletedProcess(process.args, process.returncode, out, messages)


def python(*arguments, check=True, **options):
    return finish(start(*arguments, **options), check)


def flags(options):
    return [word for name, x in options.items() for word in ("--" + name.replace("_", "-"), x)]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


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
