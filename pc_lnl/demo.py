"""The whole way of the data, on generated shapes, in about a minute."""

import logging
import shlex
from pathlib import Path

import numpy as np

from pc_lnl.evaluation.metrics import Scores
from pc_lnl.evaluation.scoring import evaluate
from pc_lnl.prediction import Answer, predict_files
from pc_lnl.training.trainer import train
from tfrecords_tools.conversion import convert
from tfrecords_tools.solids import SOLIDS, sample_solid

log = logging.getLogger(__name__)


def run_demo(out: Path) -> tuple[Scores, list[Answer]]:
    """Converts, trains and evaluates in `out`, then classifies a new file of each kind."""
    records = convert("shapes", out / "data")
    classifier = train(records, out / "run", epochs=12, batch_size=16, width=0.5, num_blocks=2)
    scores = evaluate(classifier, records)
    files = [out / "samples" / f"{name}.npy" for name in SOLIDS]
    files[0].parent.mkdir(exist_ok=True)
    for file in files:
        np.save(file, sample_solid(file.stem, seed=1000).points)
    answers, _ = predict_files(classifier, [str(file) for file in files], top=1, min_probability=0)
    command = shlex.join(["pc-lnl", "predict", str(files[0]), "--model", str(out / "run")])
    log.info("next, try: %s", command)
    return scores, answers
