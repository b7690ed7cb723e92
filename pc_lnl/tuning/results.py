"""What a search ends with: the ranking, its plot, and the best settings."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from matplotlib.figure import Figure

from pc_lnl.config.toml import write_options
from pc_lnl.tuning.trial import Trial
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import atomic, write_json


@dataclasses.dataclass(frozen=True)
class Results:
    """A search's trials: those trained longest first, among them the most accurate first."""

    trials: Sequence[Trial]

    @classmethod
    def ranked(cls, trials: Sequence[Trial]) -> Self:
        """Sorts trials. The lower validation loss decides a tie."""
        return cls(sorted(trials, key=lambda t: (-t.epochs, -(t.score or 0), t.val_loss or 0)))

    @property
    def best(self) -> dict[str, Any]:
        """The values of the best trial, if any finished."""
        return next((trial.values for trial in self.trials if not trial.error), {})

    def summary(self) -> dict[str, Any]:
        """What `tune --json` prints."""
        trials = [dataclasses.asdict(trial) for trial in self.trials]
        for trial in trials:
            if trial["val_miou"] is None:
                del trial["val_miou"]
        return {"best": self.best, "trials": trials}

    def write(self, folder: Path, fixed: Mapping[str, Any]) -> None:
        """Writes the summary, the plot, and `best.toml` with the settings that were fixed.

        The epochs are left out: they were the trials' short budget, not the final run's.
        """
        if not self.best:
            raise InputError(f"every trial failed; the first with: {self.trials[0].error}")
        write_json(folder / "results.json", self.summary())
        write_options(folder / "best.toml", {**fixed, **self.best, "epochs": None})
        with atomic(folder / "results.png") as draft:
            self._plot().savefig(draft, dpi=130)

    def _plot(self) -> Figure:
        done = [trial for trial in self.trials if trial.val_oa is not None]
        columns = {name: [t.values[name] for t in done] for name in self.best}
        columns["latency, ms per cloud"] = [t.latency_ms for t in done]
        accuracies = [100 * (t.score or 0) for t in done]
        figure = Figure(figsize=(3.2 * len(columns) + 1, 3.2), layout="constrained")
        panels = figure.subplots(1, len(columns), sharey=True)
        for panel, (name, values) in zip(panels, columns.items(), strict=True):
            epochs = [t.epochs for t in done]
            dots = panel.scatter(values, accuracies, c=epochs, vmin=0, cmap="Blues", ec="grey")
            panel.scatter(values[0], accuracies[0], s=160, c="none", ec="crimson")
            panel.set_xlabel(name)
            if name in self.best:
                panel.set_xticks(sorted(set(values)))
        panels[0].set_ylabel(f"validation {'OA' if done[0].val_miou is None else 'mIoU'}, %")
        figure.colorbar(dots, ax=panels, label="epochs trained")
        return figure
