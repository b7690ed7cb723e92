"""Runs an export in a fresh process, and compares its answers with the model's own."""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tfrecords_tools.errors import InputError

log = logging.getLogger(__name__)

TOLERANCE = 1e-4


def check(runner: str, export: Path, clouds: list[np.ndarray], expected: np.ndarray) -> None:
    """`runner` is a script in this folder. It stays off the GPUs, whose memory we may hold."""
    log.info("checking the export in a fresh process")
    with tempfile.TemporaryDirectory() as scratch:
        request, answers = Path(scratch, "request.npz"), Path(scratch, "answers.npy")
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
        difference = np.abs(np.load(answers) - expected).max()
    if not difference <= TOLERANCE:
        raise InputError(
            f"the export is {difference:.2g} off the model's probabilities, and was not published"
        )
