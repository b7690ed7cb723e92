"""Publishes a model as the next version of a SavedModel, after checking it."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock
import numpy as np
import tensorflow as tf

from pc_lnl.exporters import objects, scenes
from pc_lnl.exporters.saved_model import write_saved_model
from pc_lnl.inference.classifier import Classifier
from pc_lnl.inference.loading import Trained, load
from pc_lnl.inference.segmenter import Segmenter
from pc_lnl.serving.server_files import write_assets, write_config
from pc_lnl.storage.paths import GRAPH_FILE, next_version
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, atomic

log = logging.getLogger(__name__)

TOLERANCE = 1e-4


def export(model: PathLike | Trained, out: PathLike) -> Path:
    """Writes `out/1`, then `out/2` and so on, and returns the new version's folder.

    A version appears only once a fresh process has loaded it as TF Serving would, and has got the
    model's own probabilities from it.

    >>> pc_lnl.export("run", "served")
    """
    out = Path(out)
    if out.is_file() or (out / GRAPH_FILE).exists():
        raise InputError(f"{out} is a file or a single version; give the folder of the versions")
    trained = model if isinstance(model, Classifier | Segmenter) else load(model)
    if isinstance(trained, Segmenter):
        served, clouds = scenes.signatures(trained), scenes.sample_scenes(trained)
    else:
        served, clouds = objects.signatures(trained), objects.sample_clouds(trained.card)
    with tf.device("CPU"):
        expected = np.concatenate([trained.predict(cloud) for cloud in clouds])
    out.mkdir(parents=True, exist_ok=True)
    # TensorFlow would take an `out` with brackets for a pattern, so it writes elsewhere.
    with filelock.FileLock(out / ".lock"), tempfile.TemporaryDirectory() as scratch:
        version, written = next_version(out), Path(scratch, "version")
        write_saved_model(*served, trained.card, written)
        write_assets(written, trained.card, clouds)
        log.info("checking the export in a fresh process")
        _check(written, clouds, expected)
        with atomic(version) as draft:
            shutil.copytree(written, draft)
        write_config(out)
    return version


def _check(version: Path, clouds: list[np.ndarray], expected: np.ndarray) -> None:
    """The other process stays off the GPUs, whose memory this one may hold."""
    with tempfile.TemporaryDirectory() as scratch:
        request, answers = Path(scratch, "request.npz"), Path(scratch, "answers.npy")
        np.savez(request, *clouds)
        script = Path(__file__).with_name("session_runner.py")
        command = [sys.executable, "-P", *map(str, (script, version.absolute(), request, answers))]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
        process = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", check=False
        )
        if process.returncode:
            cause = process.stderr.strip().rpartition("\n")[2]
            raise InputError(f"the export does not load, so it was not published: {cause}")
        difference = np.abs(np.load(answers) - expected).max()
    if not difference <= TOLERANCE:
        raise InputError(
            f"the export is {difference:.2g} off the model's probabilities, and was not published"
        )
