"""Every network at every size, each in a process of its own."""

import importlib.util
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from experiments.benchmark import measuring
from experiments.benchmark.measuring import BATCH, in_subprocess

OURS = ("fast", "accurate", "dgcnn", "paper")
POINTS = (256, 1024, 4096, 10240)
JOBS = (("training", BATCH), ("inference", 1), ("inference", BATCH), ("inference", 64))
"""Training comes first, so that the process's peak memory is its own."""

type Row = dict[str, Any]


def run(networks: Sequence[str], sizes: Sequence[int], longest: float) -> dict[str, Any]:
    """Tries each mode at the headline size, and a job's better one at the other sizes."""
    peers = ["baseline"] + ["pytorch"] * bool(importlib.util.find_spec("torch"))
    rows: list[Row] = []
    for name in (*peers, *networks):
        modes = ["plain"] if name == "pytorch" else ["xla", "plain"]
        rows += [row for mode in modes for row in _measure(name, measuring.POINTS, mode, JOBS)]
    first = list(rows)
    for points in sorted(set(sizes) - {measuring.POINTS}):
        for name in (*peers, *networks):
            jobs: dict[str, list[tuple[str, int]]] = {}
            for job in JOBS:
                known = best(first, name, *job)
                if known and known["seconds"] * points / measuring.POINTS <= longest:
                    jobs.setdefault(known["mode"], []).append(job)
            rows += [row for mode in jobs for row in _measure(name, points, mode, jobs[mode])]
    return in_subprocess("experiments.benchmark.arithmetic:run", ["baseline", *networks]) | {
        "rows": rows
    }


def best(
    rows: Sequence[Row], network: str, task: str, batch: int = BATCH, points: int = measuring.POINTS
) -> Row | None:
    """The faster mode's figures, if this was run."""
    wanted = {"network": network, "task": task, "batch": batch, "points": points}
    found = [row for row in rows if wanted.items() <= row.items()]
    return min(found, key=lambda row: row["seconds"], default=None)


def _measure(name: str, points: int, mode: str, jobs: Sequence[tuple[str, int]]) -> list[Row]:
    try:
        return in_subprocess("experiments.benchmark.networks:measure", name, points, mode, jobs)
    except BrokenProcessPool:
        print(f"{name} was killed at {points} points, perhaps for want of memory", flush=True)
        return []
