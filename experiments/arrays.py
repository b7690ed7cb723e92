"""Prepared clouds in one small file, for a machine that has no TensorFlow.

python -m experiments.arrays DATA --out data/arrays.npz
"""

import argparse
import dataclasses
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

import numpy as np

from pc_lnl.config import Config, Recipe
from tfrecords_tools.records.splits import choose_held_out

_GRID = 2048
"""Prepared coordinates are multiples of its inverse, so integers hold them exactly."""


@dataclasses.dataclass(frozen=True)
class Arrays:
    """All of a data set's clouds but its test split, in the order of its records.

    Attributes:
        groups: a number that copies share.
        outliers: generated clouds of no class.
        about: what a run folder and a card say of the data.
    """

    clouds: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    outliers: np.ndarray
    about: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Reads what `write_arrays` wrote."""
        with np.load(path) as file:
            about = json.loads(file["about"].tobytes())
            clouds, outliers = _unpack(file["clouds"]), _unpack(file["outliers"])
            return cls(clouds, file["labels"], file["groups"], outliers, about)

    def validation(self, recipe: Recipe, hold_out: Collection[str] = ()) -> np.ndarray:
        """Marks the clouds on which `pc_lnl.train` would validate."""
        ids, given = self.about["ids"], self.about["validation_ids"]
        cut = choose_held_out(self.labels, self.groups, recipe.validation_share, recipe.seed)
        held = np.isin(self.groups, self.groups[np.isin(ids, list(hold_out))])
        return held | (np.isin(ids, given) if given else cut)


def write_arrays(data: str, out: Path, **options: Any) -> None:
    """Prepares data as `pc_lnl.train` would with these settings."""
    from pc_lnl.training.batches import as_arrays
    from pc_lnl.training.defaults import resolve
    from pc_lnl.training.novelty import MOST_OUTLIERS
    from pc_lnl.training.objects import prepared
    from pc_lnl.training.outliers import outliers
    from pc_lnl.training.partition import Partition
    from pc_lnl.training.run_folder import fingerprints
    from tfrecords_tools import open_data

    records, config = open_data(data), Config.from_options({**options, "validation_share": 0})
    partition = Partition.of(records, config.recipe)
    config, ids = resolve(config, records, partition), partition.ids(records)
    rows = np.union1d(partition.train, partition.validation)
    about = {
        "class_names": records.class_names,
        "data": fingerprints(records),
        "ids": [records.clouds[row].id for row in rows],
        "validation_ids": ids["validation"],
        "test_ids": ids["test"],
        "seen": partition.seen(records).to_json(),
        "preparation": vars(config.preparation),
        "overridden_formats": records.overridden_formats,
        "pose": config.options()["pose"],
    }
    clouds, labels = as_arrays(prepared(records, rows, config))
    read_order = [example["row"] for example in records.examples(rows)]
    in_order = np.argsort(read_order)
    out.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(
        out,
        about=np.frombuffer(json.dumps(about).encode(), np.uint8),
        clouds=_pack(clouds[in_order]),
        labels=labels[in_order],
        groups=records.duplicate_groups[rows],
        outliers=_pack(outliers(MOST_OUTLIERS, config.preparation.num_points)),
    )


def _pack(clouds: np.ndarray) -> np.ndarray:
    """Clouds are sorted by x, so its steps are small. Like bytes compress best together."""
    cells = np.round(clouds * _GRID).astype("<i2")
    cells[:, 1:, 0] = np.diff(cells[..., 0], axis=1)
    return np.ascontiguousarray(cells[..., None].view(np.uint8).transpose(3, 2, 0, 1))


def _unpack(planes: np.ndarray) -> np.ndarray:
    cells = np.ascontiguousarray(planes.transpose(2, 3, 1, 0)).view("<i2")[..., 0]
    cells[..., 0] = np.cumsum(cells[..., 0], axis=1)
    return cells.astype(np.float32) / _GRID


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--num-points", type=int, default=argparse.SUPPRESS)
    write_arrays(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
