"""Compares the switches and recipes of `accurate` on validation clouds. The same command resumes.

    python -m experiments.choices MODELNET40 [--rows short/plain short/fusion]

It never scores the test split. Each finished run goes into results/choices.json.
"""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

import pc_lnl
from experiments import record
from pc_lnl.evaluation.metrics import Scores
from pc_lnl.evaluation.sample import Sample
from pc_lnl.inference.loading import load_classifier
from pc_lnl.storage.paths import SPLITS_FILE
from tfrecords_tools import Records, open_data

COMMON: dict[str, Any] = {
    "model": "accurate",
    "batch_size": 64,
    "stretch": 1.35,
    "shift": 0.05,
    "mirror": True,
    "mixed_precision": True,
    "validation_share": 0.11,
}
SCALES: dict[str, dict[str, Any]] = {
    "short": {"centres": 128, "epochs": 30},
    "long": {"epochs": 50},
}
SEEDS = {"short": (1, 2, 3), "long": (1,)}
ROWS: dict[str, dict[str, Any]] = {
    "short/plain": {},
    "short/non_local": {"non_local": True},
    "short/fusion": {"fusion": True},
    "long/plain": {},
    "long/mix": {"mix": 0.5},
}


def validate(run: Path, records: Records) -> dict[str, float]:
    """OA, mAcc and the negative log-likelihood, which is the steadiest of the three."""
    held = set(json.loads((run / SPLITS_FILE).read_bytes())["validation"])
    rows = np.flatnonzero([cloud.id in held for cloud in records.clouds])
    sample = Sample(load_classifier(run), records, rows)
    probabilities = sample.probabilities()
    scores = Scores.of(records.class_names, sample.labels, probabilities)
    nll = -np.log(probabilities[np.arange(len(rows)), sample.labels]).mean()
    return {"oa": scores.oa, "macc": scores.macc, "nll": float(nll), "count": scores.count}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", metavar="MODELNET40")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="run only these")
    parser.add_argument("--runs", type=Path, default=Path("runs/choices"))
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pc_lnl").setLevel(logging.INFO)
    file, records = record.RESULTS / "choices.json", open_data(args.data)
    for row in args.rows:
        scale = row.partition("/")[0]
        for seed in SEEDS[scale]:
            if (name := f"{row}_{seed}") not in record.read(file):
                settings: dict[str, Any] = COMMON | SCALES[scale] | ROWS[row] | {"seed": seed}
                pc_lnl.train(records, args.runs / name, **settings)
                figures = validate(args.runs / name, records)
                record.add(file, name, {**figures, "settings": settings, **record.provenance()})


if __name__ == "__main__":
    main()
