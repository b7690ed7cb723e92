"""Reruns the tables of Lu et al. (2022). The same command resumes.

    python -m experiments.paper accuracy MODELNET40 --scale small

Each finished run goes into results/NAME.json at once, and is not run again until it is removed
from there. Give a second folder, with --scanobjectnn, for that half of `accuracy`.
"""

import argparse
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pc_lnl
from experiments import record

SCALES: dict[str, dict[str, Any]] = {
    "small": {"width": 0.25, "num_points": 128, "epochs": 6, "optimizer": "muon"},
    "full": {},
}
"""`full` is each network's default recipe, which for `paper` and `dgcnn` is the paper's."""

UNABLATED = {f"seed {seed}": {"seed": seed} for seed in (1, 2, 3)}
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "accuracy": {"dgcnn": {"model": "dgcnn"}, "fast": {"model": "fast"}},
    "block_ablation": {
        "local only": {"non_local": False},
        "non-local only": {"local": False},
        "both, without interaction": {"interaction": False},
    },
    "network_ablation": {
        "neither": {"residual": False, "fusion": False},
        "residual only": {"fusion": False},
        "fusion only": {"residual": False},
    },
}
"""What each table sets beside the unablated `paper` network."""

GRIDS = {"neighbours": ("k", (5, 10, 20, 30)), "blocks": ("num_blocks", (1, 2, 3, 4, 5))}

_COMMON = {"model": "paper", "k": 20, "num_blocks": 4, "seed": 1, "validation_share": 0.05}


def trained(
    name: str, data: str, folder: Path, scale: Mapping[str, Any], wanted: list[str]
) -> Iterator[tuple[str, Path, dict[str, Any]]]:
    """Trains each wanted row. All tables share the unablated runs."""
    named, common = UNABLATED | VARIANTS.get(name, {}), {**_COMMON, **scale}
    for row in filter(named.__contains__, wanted):
        run, settings = folder / row.replace(",", "").replace(" ", "_"), common | named[row]
        pc_lnl.train(data, run, **settings)
        yield row, run, settings
    if values := [int(row) for row in wanted if row not in named]:
        yield from _grid(GRIDS[name][0], values, data, folder / "grid", common)


def _grid(
    varied: str, values: list[int], data: str, search: Path, settings: dict[str, Any]
) -> Iterator[tuple[str, Path, dict[str, Any]]]:
    """Tries the values through Keras Tuner."""
    choices: dict[str, Any] = {varied: values}
    for trial in pc_lnl.tune(data, search, method="grid", **settings | choices).trials:
        if trial.error:  # ranked last, so the others are recorded
            raise RuntimeError(f"{trial.run} failed: {trial.error}")
        yield str(trial.values[varied]), search / "trials" / trial.run, settings | trial.values


def grid_rows(name: str) -> dict[int, list[str]]:
    """The names of the runs at each of a grid's values."""
    varied, values = GRIDS[name]
    return {x: list(UNABLATED) if x == _COMMON[varied] else [str(x)] for x in values}


def rows_of(name: str) -> list[str]:
    """The names of a table's runs."""
    if name in GRIDS:
        return [row for rows in grid_rows(name).values() for row in rows]
    return [*UNABLATED, *VARIANTS[name]]


def run(
    name: str,
    sets: Mapping[str, str],
    scale: str,
    runs: Path,
    file: Path,
    only: list[str] | None = None,
) -> None:
    """Trains and scores what `file` lacks, on each named data set."""
    for title, data in sets.items():
        prefix = f"{title}/{scale}/"
        wanted = [row for row in only or rows_of(name) if prefix + row not in record.read(file)]
        if not wanted:
            continue
        origin, root = record.provenance(), runs / title / scale
        for row, folder, settings in trained(name, data, root, SCALES[scale], wanted):
            scores = pc_lnl.evaluate(folder, data)
            figures = {"oa": scores.oa, "macc": scores.macc, "count": scores.count}
            record.add(file, prefix + row, {**figures, "settings": settings, **origin})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", choices=[*VARIANTS, *GRIDS])
    parser.add_argument("data", metavar="MODELNET40")
    parser.add_argument("--scanobjectnn", help="its PB_T50_RS variant")
    parser.add_argument("--scale", choices=SCALES, default="small")
    parser.add_argument("--rows", nargs="+", help="run only these")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="for the run folders")
    args = parser.parse_args()
    if unknown := set(args.rows or ()) - set(rows_of(args.name)):
        parser.error(f"{args.name} has the rows {rows_of(args.name)}, not {sorted(unknown)}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pc_lnl").setLevel(logging.INFO)
    sets = {"ModelNet40": args.data}
    if args.scanobjectnn:
        sets["ScanObjectNN"] = args.scanobjectnn
    run(args.name, sets, args.scale, args.runs, record.RESULTS / f"{args.name}.json", args.rows)


if __name__ == "__main__":
    main()
