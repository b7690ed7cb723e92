"""Prepared clouds in one small file, for a machine that has no TensorFlow.

python -m experiments.arrays DATA --out data/arrays.npz
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

_GRID = 2048
"""Prepared coordinates are multiples of its inverse, so integers hold them exactly."""


def write_arrays(data: str, out: Path, **options: Any) -> None:
    """Splits and prepares data exactly as `pc_lnl.train` would with these settings."""
    from pc_lnl.config import Config
    from pc_lnl.training.batches import as_arrays
    from pc_lnl.training.defaults import resolve
    from pc_lnl.training.objects import prepared
    from pc_lnl.training.partition import Partition
    from pc_lnl.training.run_folder import fingerprints
    from tfrecords_tools import open_data

    records, config = open_data(data), Config.from_options(options)
    partition = Partition.of(records, config.recipe)
    config = resolve(config, records, partition)
    about = {
        "class_names": records.class_names,
        "data": fingerprints(records),
        "ids": partition.ids(records),
        "seen": partition.seen(records).to_json(),
        "preparation": vars(config.preparation),
        "overridden_formats": records.overridden_formats,
        "pose": config.options()["pose"],
        "validation_share": config.recipe.validation_share,
    }
    arrays: dict[str, Any] = {"about": np.frombuffer(json.dumps(about).encode(), np.uint8)}
    for split, rows in vars(partition).items():
        if len(rows):
            clouds, arrays[f"{split}_labels"] = as_arrays(prepared(records, rows, config))
            arrays[split] = _pack(clouds)
    out.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(out, **arrays)


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, tuple[np.ndarray, np.ndarray]]]:
    """Returns the description, and each split's clouds and labels."""
    with np.load(path) as file:
        about = json.loads(file["about"].tobytes())
        return about, {
            s: (_unpack(file[s]), file[f"{s}_labels"]) for s in about["ids"] if s in file
        }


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
    parser.add_argument("--validation-share", type=float, default=argparse.SUPPRESS)
    write_arrays(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
