"""Cross-validation over a data set's own folds, or over random ones."""

import logging
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from pc_lnl.config.keywords import TrainKeywords
from pc_lnl.distribute.cluster import Cluster
from pc_lnl.evaluation.metrics import Scores
from pc_lnl.evaluation.sample import Sample
from pc_lnl.inference.classifier import Classifier
from pc_lnl.storage.card import read_card
from pc_lnl.storage.paths import RUN_FILE, model_file
from pc_lnl.training.defaults import configure, open_training_data, usual_start
from pc_lnl.training.entry import train_on
from pc_lnl.training.partition import Partition
from pc_lnl.training.run_folder import require_only, stored_defaults
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, write_json
from tfrecords_tools.records.index import Records
from tfrecords_tools.records.splits import assign_folds

log = logging.getLogger(__name__)

DEFAULT_FOLDS = 5
RESULT_FILE = "folds.json"

_Folds = dict[str, np.ndarray]


def cross_validate(
    data: PathLike | Records,
    out: PathLike,
    folds: int | None = None,
    skip_bad: bool = False,
    replicas: int | None = None,
    **options: Unpack[TrainKeywords],
) -> dict[str, Scores]:
    """Trains a run for each fold, in `out/<fold>`, and scores it on that fold.

    The data's own folds are used if it has any. Otherwise `folds` random, stratified ones are cut
    from all but a given test or validation split. The other arguments are those of `train`.

    >>> pc_lnl.cross_validate("my_folder", "folds", folds=4, epochs=50)["fold0"].oa
    """
    out = Path(out)
    earlier = stored_defaults(min(out.glob(f"*/{RUN_FILE}"), default=out / RUN_FILE))
    config, cluster = configure(options, earlier), Cluster.join(replicas)
    if config.task != "classification":
        raise InputError("folds are for objects; scenes are validated on held-out areas")
    records = open_training_data(data, config, skip_bad, out)
    stored = {run.name: Partition.stored(records, run) for run in out.glob("fold*")}
    begun = {name: partition.test for name, partition in stored.items() if partition}
    held_out = _folds(records, folds, config.recipe.seed, begun)
    require_only(out, {RESULT_FILE, *held_out})
    rest = np.concatenate(list(held_out.values()))
    start = usual_start(config, records, Partition(rest, rest[:0], rest))
    start = start or {"init": config.recipe.init, "freeze": config.recipe.freeze}
    scored, results = _unseen_by(start["init"], records, held_out), {}
    for name, rows in held_out.items():
        log.info("holding out %s: %d clouds", name, len(rows))
        config = configure(options, start | stored_defaults(out / name / RUN_FILE))
        partition = stored.get(name) or Partition.of(records, config.recipe, rows)
        model = train_on(records, partition, config, out / name, cluster)
        assert isinstance(model, Classifier), "only a callback leaves a run unfinished"
        results[name] = Sample(model, records, scored[name]).score()
    if cluster.is_chief:
        write_json(out / RESULT_FILE, summarise(results))
    return results


def summarise(results: dict[str, Scores]) -> dict[str, Any]:
    """The mean of each measure over the folds, and each fold's own figures."""
    each = {name: scores.summary() for name, scores in results.items()}
    means = {
        measure: float(np.mean([fold[measure] for fold in each.values()]))
        for measure in ("oa", "macc", "weighted_f1")
    }
    return {**means, "count": sum(fold["count"] for fold in each.values()), "folds": each}


def _folds(records: Records, count: int | None, seed: int, begun: _Folds) -> _Folds:
    """Each fold's rows. Random folds that are `begun` keep theirs."""
    if records.folds:
        if count not in (None, len(records.folds)):
            raise InputError(f"the data has {len(records.folds)} folds of its own, not {count}")
        return {name: records.rows(name) for name in records.folds}
    count = DEFAULT_FOLDS if count is None else count
    splits = ("train", "test") if records.test_was_cut else ("train",)
    rows = np.flatnonzero([cloud.split in splits for cloud in records.clouds])
    objects = len(set(records.duplicate_groups[rows]))
    if not 2 <= count <= objects:
        raise InputError(f"folds must be from 2 to {objects}, the number of distinct objects")
    names = [f"fold{i}" for i in range(count)]
    if new := [name for name in names if name not in begun]:
        rows = np.setdiff1d(rows, [row for taken in begun.values() for row in taken])
        numbers = assign_folds(records.labels[rows], records.duplicate_groups[rows], len(new), seed)
    return {
        name: begun[name] if name in begun else rows[numbers == new.index(name)] for name in names
    }


def _unseen_by(init: str | None, records: Records, folds: _Folds) -> _Folds:
    """Leaves out the clouds that the model `init` was trained on."""
    if not init or not (seen := read_card(model_file(init)).seen.mask(records)).any():
        return folds
    unseen = {name: rows[~seen[rows]] for name, rows in folds.items()}
    if empty := [name for name, rows in unseen.items() if not len(rows)]:
        raise InputError(
            f"{init} was trained on every cloud of {empty[0]}, so none can be scored; "
            "leave out --init, or start from a model of other data"
        )
    log.info("scoring none of the %d clouds that %s was trained on", seen.sum(), init)
    return unseen
