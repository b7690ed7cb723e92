"""The files of a training run, each replaced atomically."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from pc_lnl.config import Config
from pc_lnl.loading import MODEL_FILE, RUN_FILE
from tfrecords_tools.errors import InputError, blame
from tfrecords_tools.files import atomic, read_versioned, write_json

FORMAT_VERSION = 1


class RunFolder:
    """Holds the settings, splits, history, checkpoint and final model of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / MODEL_FILE
        self.logs = path / "logs"
        self._checkpoint = path / "checkpoint.weights.h5"
        self._history = path / "history.json"

    def begin(
        self,
        config: Config,
        class_names: Sequence[str],
        data: str,
        splits: Mapping[str, Sequence[str]],
    ) -> None:
        """Describes a new run, or makes sure that the folder holds this very run.

        Args:
            config: the resolved settings.
            class_names: by label number.
            data: a fingerprint of the data.
            splits: the ids of the clouds in each split.
        """
        self.require_usable(self.path)
        settings = json.loads(json.dumps(config.options()))
        if (self.path / RUN_FILE).exists():
            self._require_same(settings, data)
        else:
            run = {"settings": settings, "class_names": class_names, "data": data}
            write_json(self.path / RUN_FILE, {"format_version": FORMAT_VERSION, **run})
        if not (self.path / "splits.json").exists():
            write_json(self.path / "splits.json", splits)

    @staticmethod
    def require_usable(path: Path) -> None:
        """Refuses a place that holds anything but a run."""
        occupied = path.is_file() or any(path.glob("[!.]*"))
        if occupied and not (path / RUN_FILE).exists():
            raise InputError(f"{path} holds other files; give --out a new folder")

    def history(self) -> list[dict[str, float]]:
        """The figures of each finished epoch."""
        with blame(self._history, "is damaged"):
            return json.loads(self._history.read_bytes()) if self._history.exists() else []

    def save_epoch(self, trainer: keras.Model, epoch: int, figures: Mapping[str, float]) -> None:
        """Records an epoch, counted from 0. A history that ran ahead of the checkpoint is cut."""
        write_json(self._history, [*self.history()[:epoch], {"epoch": epoch + 1, **figures}])
        with atomic(self._checkpoint) as draft:
            trainer.save_weights(draft)

    def restore(self, trainer: keras.Model) -> int:
        """Loads any checkpoint's weights and optimizer, and returns the steps that it had taken."""
        trainer.optimizer.build(trainer.trainable_variables)
        if self._checkpoint.exists():
            with blame(self._checkpoint, "is damaged"):
                trainer.load_weights(self._checkpoint)
        return int(trainer.optimizer.iterations.numpy())

    def _require_same(self, settings: Mapping[str, Any], data: str) -> None:
        stored = read_versioned(self.path / RUN_FILE, FORMAT_VERSION)
        if stored["data"] != data:
            raise InputError(f"{self.path} holds a run on other data; choose another --out")
        differences = [
            f"{name} was {value}, now {settings[name]}"
            for name, value in stored["settings"].items()
            if settings[name] != value
        ]
        if differences:
            raise InputError(
                f"{self.path} holds a run with other settings ({'; '.join(differences)}); "
                "repeat them, or choose another --out"
            )
