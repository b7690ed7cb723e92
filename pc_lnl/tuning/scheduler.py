"""Answers an oracle's proposals from run folders, training what they lack."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import keras_tuner

from pc_lnl.tuning.hypermodel import choose
from pc_lnl.tuning.results import Results
from pc_lnl.tuning.trial import Trial, train_in_subprocess

log = logging.getLogger(__name__)

_FAILED = -0.01
"""The score of a trial that failed. Told of a failure, Hyperband would promote too few."""


@dataclasses.dataclass
class Scheduler:
    """The trials of one search, a run folder each in `folder`."""

    data: Path
    folder: Path
    choices: dict[str, list[Any]]
    fixed: dict[str, Any]
    epochs: int
    replicas: int | None
    _proposed: dict[Path, dict[str, Any]] = dataclasses.field(default_factory=dict)
    _failures: dict[Path, Trial] = dataclasses.field(default_factory=dict)

    def score(self, hp: keras_tuner.HyperParameters) -> float:
        """The validation score of these values, at the epoch that the oracle asks for."""
        folder, values = self._place(hp)
        until = hp.values.get("tuner/epochs", self.epochs)
        if folder in self._failures:
            return _FAILED
        error = None
        if not Trial.read(folder, values, until):
            log.info("trying %s up to epoch %d", folder.name, until)
            error = train_in_subprocess(
                self.data, folder, self.fixed | values, until, self.replicas
            )
        trial = Trial.read(folder, values, until)
        if trial is None or trial.score is None:
            log.warning("%s failed: %s", folder.name, error)
            self._failures[folder] = Trial(values, folder.name, error=error)
            return _FAILED
        log.info("%s: validation score %.1f%% at epoch %d", folder.name, 100 * trial.score, until)
        return trial.score

    def results(self, oracle: keras_tuner.Oracle) -> Results:
        """Ranks the trials. A chief runs none itself, and learns of them from its oracle."""
        for record in oracle.trials.values():
            folder, values = self._place(record.hyperparameters)
            if (record.score or 0) < 0:
                failure = Trial(values, folder.name, error="failed on a worker")
                self._failures.setdefault(folder, failure)
        found = (self._failures.get(f) or Trial.read(f, x) for f, x in self._proposed.items())
        return Results.ranked([trial for trial in found if trial])

    def _place(self, hp: keras_tuner.HyperParameters) -> tuple[Path, dict[str, Any]]:
        values = choose(hp, self.choices)
        folder = self.folder / ",".join(f"{name}={x}" for name, x in values.items())
        self._proposed[folder] = values
        return folder, values
