"""Runs an export in a fresh process, and compares its answers with the model's own."""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from pc_lnl.inference.loading import Trained
from tfrecords_tools.errors import InputError

log = logging.getLogger(__name__)

TOLERANCE = 1e-4

_TIE_TOLERANCE = 0.05
"""Another runtime rounds differently, so it may choose the other of two equally near neighbours."""


def check(runner: str, export: Path, model: Trained, draws: list[list[np.ndarray]]) -> None:
    """Each kind of cloud must be within `TOLERANCE` in some draw, and never far off.

    Args:
        runner: a script in this folder. It stays off the GPUs, whose memory this process may hold.
        export: what it loads.
        model: gives the right probabilities.
        draws: lists of one cloud of each kind.
    """
    clouds = [cloud for draw in draws for cloud in draw]
    with tf.device("CPU"):
        expected = [model.predict(cloud) for cloud in clouds]
    pairs = zip(_answers(runner, export, clouds), expected, strict=True)
    differences = np.reshape([np.abs(a - b).max() for a, b in pairs], (len(draws), -1))
    if not (differences.min(axis=0).max() <= TOLERANCE and differences.max() <= _TIE_TOLERANCE):
        raise InputError(
            f"the export is {differences.max():.2g} off the model's probabilities, "
            "and was not published"
        )


def _answers(runner: str, export: Path, clouds: list[np.ndarray]) -> list[np.ndarray]:
    log.info("checking the export in a fresh process")
    with tempfile.TemporaryDirectory() as scratch:
        request, answers = Path(scratch, "request.npz"), Path(scratch, "answers.npz")
        np.savez(request, *clouds)
        script = Path(__file__).with_name(runner)
        command = [sys.executable, "-P", *map(str, (script, export.absolute(), request, answers))]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
        process = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", check=False
        )
        if process.returncode:
            cause = process.stderr.strip().rpartition("\n")[2]
            raise InputError(f"the export does not load, so it was not published: {cause}")
        with np.load(answers) as arrays:
            return list(arrays.values())
