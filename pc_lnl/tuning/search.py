"""Runs a search into a folder, resumably.

Keras Tuner's own files do not survive a kill, and its grid forgets its place. So its oracle starts
afresh each time, from the same seed, and the trials' run folders answer at once for what is done.
"""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

import keras_tuner

from pc_lnl.config.keywords import TuneKeywords
from pc_lnl.storage.paths import SEARCH_FILE
from pc_lnl.training.defaults import configure, open_training_data, resolve, with_task_of
from pc_lnl.training.partition import Partition
from pc_lnl.training.run_folder import (
    describe_or_check,
    exclusive,
    fingerprints,
    require_usable,
    stored_defaults,
)
from pc_lnl.tuning.oracles import make_oracle
from pc_lnl.tuning.results import Results
from pc_lnl.tuning.scheduler import Scheduler
from pc_lnl.tuning.space import TUNABLE, parse_search
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.records.index import Records

_VALIDATION_SHARE = 0.2
"""More than a training run holds out: the trials' scores must be told apart."""


def tune(
    data: PathLike | Records,
    out: PathLike,
    skip_bad: bool = False,
    replicas: int | None = None,
    **options: Unpack[TuneKeywords],
) -> Results:
    """Searches for the settings with the best validation accuracy, or resumes the same search.

    >>> pc_lnl.tune("my_folder", "search", method="grid", k=[10, 20], epochs=20).best

    Args:
        data, skip_bad, replicas: as for `train`.
        out: receives a run folder for each trial, `results.json`, `results.png` and `best.toml`.
        **options: those of `train`, and `method` and `trials`. `k`, `num_blocks`, `width` and
            `learning_rate` take lists of values to try; the first two vary by default.

    Returns:
        The trials, best first. With chief and workers, a worker has only its own.
    """
    if os.environ.get("TF_CONFIG"):
        raise InputError("tune spreads whole trials, by KERASTUNER_ORACLE_IP; unset TF_CONFIG")
    if options.get("init"):
        options["init"] = str(options["init"])
        options.setdefault("num_blocks", configure({"init": options["init"]}).network.num_blocks)
    search, choices, fixed = parse_search(with_task_of(data, options))
    out = Path(out).absolute()
    earlier = stored_defaults(out / SEARCH_FILE)
    config = configure(fixed, {"validation_share": _VALIDATION_SHARE, **earlier})
    require_usable(out / SEARCH_FILE)
    records = open_training_data(data, config, skip_bad, out / "trials")
    partition = Partition.of(records, config.recipe)
    if not len(partition.validation):
        raise InputError(
            "a search needs validation clouds; raise --validation-share, without --train-on-all"
        )
    config = resolve(config, records, partition)
    epochs = config.recipe.epochs or 1
    common = {name: x for name, x in config.options().items() if name not in TUNABLE}
    scheduler = Scheduler(records.path, out / "trials", choices, common, epochs, replicas)
    with contextlib.ExitStack() as stack:
        if not _is_worker():
            stack.enter_context(exclusive(out))
        oracle = make_oracle(search, choices, epochs, config.recipe.seed)
        tuner = _Tuner(oracle, scheduler.score, stack.enter_context(tempfile.TemporaryDirectory()))
        tuner.oracle.get_space()  # a worker waits here until the chief has locked the folder
        describe_or_check(out / SEARCH_FILE, config, fingerprints(records), varied=TUNABLE)
        tuner.search()
        results = scheduler.results(oracle)
        if not _is_worker():
            results.write(out, fixed)
    return results


class _Tuner(keras_tuner.Tuner):
    def __init__(
        self, oracle: keras_tuner.Oracle, score: Callable[..., float], scratch: str
    ) -> None:
        super().__init__(oracle, directory=scratch)
        self.score = score
        self.asked = False

    def pre_create_trial(self) -> None:
        # A worker that is told to wait would ask again without a pause.
        time.sleep(0.5 if self.asked else 0)
        self.asked = True

    def run_trial(self, trial: Any) -> float:
        self.asked = False
        try:
            return self.score(trial.hyperparameters)
        except (InputError, OSError) as error:
            raise _Fatal(str(error)) from error


class _Fatal(keras_tuner.errors.FatalError, InputError):
    """Ends the search, where any other error would only fail a trial."""


def _is_worker() -> bool:
    """In Keras Tuner's chief-and-workers mode, all but the chief are."""
    named = os.environ.get("KERASTUNER_TUNER_ID", "")
    return "KERASTUNER_ORACLE_IP" in os.environ and "chief" not in named
