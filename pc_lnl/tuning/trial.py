"""One trial: an ordinary run folder, trained by a process of its own.

TensorFlow keeps what it has compiled until its process ends. So a search's memory stays level, and
a trial that crashes or runs out of memory takes nothing else with it.
"""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, Self

import psutil

from pc_lnl.storage.paths import RUN_FILE
from pc_lnl.training.run_folder import RunFolder, stored_defaults
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import write_json

_LATENCY_FILE = "latency.json"


@dataclasses.dataclass(frozen=True)
class Trial:
    """What some values scored on the validation split, or the `error` that stopped them.

    Attributes:
        run: the name of its run folder, in the search's `trials`.
        latency_ms: the network's time for one cloud in a batch, on the machine that trained it.
    """

    values: dict[str, Any]
    run: str
    epochs: int = 0
    val_oa: float | None = None
    val_loss: float | None = None
    latency_ms: float | None = None
    error: str | None = None
    val_miou: float | None = None

    @property
    def score(self) -> float | None:
        """What trials are ranked by: mIoU for scenes, and otherwise OA."""
        return self.val_oa if self.val_miou is None else self.val_miou

    @classmethod
    def read(cls, folder: Path, values: dict[str, Any], epochs: int | None = None) -> Self | None:
        """The figures after `epochs` epochs, by default the last, if the run got that far."""
        history = RunFolder(folder).history()[:epochs]
        if len(history) < (epochs or 1) or not (folder / _LATENCY_FILE).exists():
            return None
        latency = json.loads((folder / _LATENCY_FILE).read_bytes())
        last = history[-1]
        figures = last["val_oa"], last["val_loss"], latency
        return cls(values, folder.name, len(history), *figures, val_miou=last.get("val_miou"))


def train_in_subprocess(
    data: Path, folder: Path, options: dict[str, Any], epochs: int, replicas: int | None
) -> str | None:
    """Brings a run up to `epochs` epochs in a new process. Returns why it failed, if it did."""
    job = {"data": str(data), "folder": str(folder), "epochs": epochs, "replicas": replicas}
    command = [
        sys.executable,
        "-m",
        __name__,
        str(os.getpid()),
        json.dumps(job | {"options": options}),
    ]
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    messages = process.stderr.decode(errors="replace").strip()
    if process.returncode < 0:
        return f"killed by signal {-process.returncode}, perhaps for want of memory"
    return messages.rpartition("\n")[2] if process.returncode else None


def _train(
    data: str, folder: str, options: dict[str, Any], epochs: int, replicas: int | None
) -> None:
    from pc_lnl.distribute.cluster import Cluster
    from pc_lnl.inference.batching import seconds_per_cloud
    from pc_lnl.tasks.building import task_of
    from pc_lnl.training.callbacks import StopAfter
    from pc_lnl.training.defaults import configure
    from pc_lnl.training.entry import train_on
    from pc_lnl.training.partition import Partition
    from tfrecords_tools.records.index import Records

    config = configure(options, stored_defaults(Path(folder, RUN_FILE)))
    cluster, records = Cluster.join(replicas), Records.open(data)
    # All the trials of a search are scored on the same clouds.
    siblings = (Partition.stored(records, run) for run in sorted(Path(folder).parent.glob("*")))
    partition = next(filter(None, siblings), None) or Partition.of(records, config.recipe)
    train_on(records, partition, config, Path(folder), cluster, [StopAfter(epochs)])
    if not (file := Path(folder) / _LATENCY_FILE).exists():
        network = task_of(config, len(records.class_names)).build_network()
        write_json(file, 1000 * seconds_per_cloud(network, config.preparation.num_points))


def _end_with(search: psutil.Process) -> None:
    """An orphan would keep its folder locked. On Windows, waiting on a pipe can block imports."""
    with contextlib.suppress(psutil.NoSuchProcess):
        while search.is_running() and search.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=[psutil.Process(int(sys.argv[1]))], daemon=True).start()
    try:
        _train(**json.loads(sys.argv[2]))
    except InputError as error:
        sys.exit(str(error))
