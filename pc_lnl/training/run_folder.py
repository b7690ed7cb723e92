"""The files of a training run, each replaced atomically."""

import contextlib
import dataclasses
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import numpy as np

from pc_lnl.config import Config
from pc_lnl.storage.migrations import FORMAT_VERSION, migrate_checkpoint, migrate_run
from pc_lnl.storage.paths import HISTORY_FILE, MODEL_FILE, RUN_FILE, SPLITS_FILE
from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import atomic, read_versioned, remove_drafts, write_json

if TYPE_CHECKING:
    from tfrecords_tools.records.index import Records


class RunFolder:
    """Holds the settings, splits, history, checkpoint and final model of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / MODEL_FILE
        self.logs = path / "logs"
        self._checkpoint = path / "checkpoint.npz"
        self._history = path / HISTORY_FILE

    def begin(
        self,
        config: Config,
        class_names: Sequence[str],
        data: Sequence[str],
        splits: Mapping[str, Sequence[str]],
    ) -> None:
        """Describes a new run, or makes sure that the folder holds this very run.

        A run that differs only by having fewer epochs is lengthened.

        Args:
            config: the resolved settings.
            class_names: by label number.
            data: the data's `fingerprints`.
            splits: the ids of the clouds in each split.
        """
        shorter = self._shorter(config)
        describe_or_check(self.path / RUN_FILE, shorter or config, data, class_names=class_names)
        file = self.path / SPLITS_FILE
        if not file.exists():
            write_json(file, splits)
        with as_input_error(file, "is damaged"):
            held_out = set(json.loads(file.read_bytes())["validation"])
        if held_out & {*splits["train"]} or not held_out >= {*splits["validation"]}:
            raise InputError(f"{self.path} holds out other clouds; choose another --out")
        if shorter:
            self._lengthen(shorter.recipe.epochs, config.recipe.epochs)

    def _shorter(self, config: Config) -> Config | None:
        """These settings with the stored epochs, if more are asked for and the run can go on."""
        if "epochs" not in config.given or not self._checkpoint.exists():
            return None
        before = _read_description(self.path / RUN_FILE)["settings"]["epochs"]
        if before >= config.recipe.epochs:
            return None
        return dataclasses.replace(config, recipe=dataclasses.replace(config.recipe, epochs=before))

    def _lengthen(self, before: int | None, epochs: int | None) -> None:
        """Sets any finished model aside, and notes the new length in the folder's own format."""
        if self.model.exists():
            self.model.rename(self.path / f"model-{before}-epochs.keras")
        stored = json.loads((self.path / RUN_FILE).read_bytes())
        stored["settings"]["epochs"] = epochs
        if "given" in stored:
            stored["given"] = sorted({*stored["given"], "epochs"})
        write_json(self.path / RUN_FILE, stored)

    def history(self) -> list[dict[str, float]]:
        """The figures of each finished epoch."""
        with as_input_error(self._history, "is damaged"):
            return json.loads(self._history.read_bytes()) if self._history.exists() else []

    def save_epoch(
        self, epoch: int, state: Mapping[str, Any], figures: Mapping[str, float]
    ) -> None:
        """Records an epoch, counted from 1. A history that ran ahead of the checkpoint is cut."""
        write_json(self._history, [*self.history()[: epoch - 1], {"epoch": epoch, **figures}])
        with atomic(self._checkpoint) as draft:
            np.savez(draft, epoch=epoch, **state)

    def checkpoint(self, variables: Mapping[str, Any]) -> tuple[int, list[np.ndarray]] | None:
        """How many epochs are done, if any, and the values that these variables then had."""
        if not self._checkpoint.exists():
            return None
        with as_input_error(self._checkpoint, "is damaged"), np.load(self._checkpoint) as file:
            state = migrate_checkpoint(dict(file), variables)
            epoch = int(state.pop("epoch"))
            shapes = [{(k, tuple(x.shape)) for k, x in side.items()} for side in (state, variables)]
            if unmatched := shapes[0] ^ shapes[1]:
                raise InputError(f"is of another network: {min(unmatched)[0]} does not fit")
        return epoch, [state[name] for name in variables]


def fingerprints(records: "Records") -> list[str]:
    """What a new run stores of its data, and what one of format 1 did."""
    return [records.fingerprint(), records.format_1_fingerprint]


def stored_defaults(file: Path) -> dict[str, Any]:
    """The defaults with which the work that `file` describes was begun, if there is any."""
    stored = _read_description(file) if file.is_file() else {"settings": {}, "given": ()}
    return {name: x for name, x in stored["settings"].items() if name not in stored["given"]}


def describe_or_check(
    file: Path, config: Config, data: Sequence[str], varied: Collection[str] = (), **more: Any
) -> None:
    """Describes a new run or search in `file`, or makes sure that it describes the same one."""
    require_usable(file)
    settings = json.loads(
        json.dumps({k: x for k, x in config.options().items() if k not in varied})
    )
    if not file.exists():
        described = {"settings": settings, "given": sorted(config.given), **more, "data": data[0]}
        write_json(file, {"format_version": FORMAT_VERSION, **described})
    stored, holds = _read_description(file), f"{file.parent} holds a {file.stem}"
    if stored["data"] not in data:
        raise InputError(f"{holds} on other data; choose another --out")
    differences = [
        f"{name} was {before}, now {now}"
        for name in stored["settings"] | settings
        if (before := stored["settings"].get(name, "absent"))
        != (now := settings.get(name, "absent"))
    ]
    if differences:
        listed = "; ".join(differences)
        raise InputError(
            f"{holds} with other settings ({listed}); repeat them, or choose another --out"
        )


def _read_description(file: Path) -> dict[str, Any]:
    stored = read_versioned(file, FORMAT_VERSION)
    with as_input_error(file, "is damaged"):
        return migrate_run(stored)


def require_usable(file: Path) -> None:
    """Refuses the folder of `file` if it is in use, but not by work that this file describes."""
    if not file.exists():
        require_only(file.parent, ())


def require_only(folder: Path, names: Collection[str]) -> None:
    """Refuses a place that holds anything but these names and hidden files."""
    if folder.is_file() or any(path.name not in names for path in folder.glob("[!.]*")):
        raise InputError(f"{folder} holds other files; give --out a new folder")


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keeps other runs out. The operating system frees the lock when its process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another run is writing to {folder}; wait, or choose another --out"
        ) from None
    with lock:
        remove_drafts(folder)
        yield
