"""Brings what an earlier release stored to today's layout, in memory. No file is rewritten."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pc_lnl.storage.paths import RUN_FILE, SPLITS_FILE
from tfrecords_tools.conventions import overridden_formats
from tfrecords_tools.errors import as_input_error
from tfrecords_tools.files import read_versioned

FORMAT_VERSION = 3
"""Of saved models, run folders and searches."""

_NOT_ITS_OWN_1 = {
    "fast": "interaction residual".split(),
    "paper": "centres pose".split(),
    "dgcnn": "centres pose local non_local interaction residual fusion per_point_fusion".split(),
}
"""Format 1 stored these settings of other networks too."""

_DEFAULTS_1: dict[str, list[Any]] = {
    "model": ["fast"],
    "k": [20],
    "num_blocks": [4],
    "width": [1],
    "centres": [128],
    "pose": ["standard"],
    "num_points": [1024],
    "attributes": [[]],
    "epochs": [30, 200, 500],
    "batch_size": list(range(33)),
    "optimizer": ["muon", "sgd"],
    "learning_rate": [0.004, 0.1],
    "final_rate_share": [0, 0.01],
    "warmup_share": [0.05, 0],
    "weight_decay": [0.1, 1e-4],
    "label_smoothing": [0.2],
    "stretch": [1.25],
    "shift": [0.1, 0],
    "jitter": [0, 0.01],
    "validation_share": [0.05, 0.2],
    "seed": [1],
    "up": ["z"],
    **{name: [True] for name in ("local", "non_local", "interaction", "residual", "fusion")},
}
"""Format 1 did not store which settings were defaults. These were; any other was off or unset."""

_ADDED_IN_3 = {
    "sparse_scans": 0.0,
    "mix": 0.0,
    "teacher": None,
    "orientation": "upright",
    "train_on_all": False,
    "freeze": False,
}


def migrate_card(stored: dict[str, Any], run: Path | None) -> dict[str, Any]:
    """For `classifier.json`, which may be in a `run` folder."""
    if stored["format_version"] < 3:
        stored = stored | {"task": "classification", "codes": None, "novelty": None}
    if stored["format_version"] > 1:
        return stored
    return stored | {
        "network": stored["network"] and _own_settings(stored["network"]),
        "seen": {"digests": stored["seen"], "signatures": [], "groups": []},
        "overridden_formats": list(format_1_overrides(run)) if run else [],
        "scales": {"by_values": True},
    }


def format_1_splits(run: Path) -> dict[str, list[str]] | None:
    """The ids in each split of a run of format 1, whose splits were drawn in another way."""
    if not ((run / RUN_FILE).is_file() and (run / SPLITS_FILE).is_file()):
        return None
    if read_versioned(run / RUN_FILE, FORMAT_VERSION)["format_version"] > 1:
        return None
    with as_input_error(run / SPLITS_FILE, "is damaged"):
        return json.loads((run / SPLITS_FILE).read_bytes())


def format_1_overrides(run: Path) -> tuple[str, ...]:
    """Format 1 read all files with one up axis. These formats of the run's files have another."""
    if not (splits := format_1_splits(run)):
        return ()
    up = read_versioned(run / RUN_FILE, FORMAT_VERSION)["settings"]["up"]
    return overridden_formats(itertools.chain(*splits.values()), up)


def migrate_run(stored: dict[str, Any]) -> dict[str, Any]:
    """For `run.json` and `search.json`."""
    if stored["format_version"] == 1:
        settings = stored["settings"] = _own_settings(stored["settings"])
        stored["given"] = [k for k, x in settings.items() if x not in _DEFAULTS_1.get(k, [0, None])]
    if stored["format_version"] < 3:
        stored["settings"] |= _ADDED_IN_3
    return stored


def migrate_checkpoint(arrays: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Format 1 kept the epoch and then the variables, unnamed, in the order of `names`."""
    if "epoch" in arrays:
        return arrays
    return dict(zip(["epoch", *names], arrays.values(), strict=True))


def _own_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {k: x for k, x in settings.items() if k not in _NOT_ITS_OWN_1[settings["model"]]}
