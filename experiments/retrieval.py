"""Measures how often `similar` finds a shape's original, and how long a query takes.

python -m experiments.retrieval MODELNET40 > experiments/results/retrieval.json
"""

import argparse
import json
import tempfile
import timeit
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import pc_lnl
from experiments import record
from tfrecords_tools import open_data

QUERIES, DRAWS, KEPT = 100, 5, 0.5
LARGE = 100_000


def copy_of(cloud: np.ndarray, tumbled: bool, random: np.random.Generator) -> np.ndarray:
    """A share of the points, at another size and place."""
    thinned = random.permutation(cloud)[: int(KEPT * len(cloud))]
    rotated = Rotation.random(rng=random).apply(thinned) if tumbled else thinned
    return rotated * random.uniform(0.1, 100) + random.normal(0, 100, 3)


def measure(folder: Path, orientation: str) -> dict[str, float]:
    """The share found first, over all draws, and a query's time among 100,000 shapes."""
    index, random, found = (
        pc_lnl.ShapeIndex(folder, orientation=orientation),
        np.random.default_rng(0),
        [],
    )
    for _ in range(DRAWS):
        for file in random.choice(index.files, QUERIES, replace=False):
            query = copy_of(np.load(file), orientation == "any", random)
            found.append(index.query(query, top=1)[0].file == file)
    rows = np.arange(LARGE) % len(index.files)
    index.files, index.vectors = [index.files[i] for i in rows], index.vectors[rows]
    seconds = np.median(timeit.repeat(lambda: index.query(query), number=1, repeat=15))
    return {"found": float(np.mean(found)), "query_ms": 1000 * float(seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", metavar="MODELNET40")
    records = open_data(parser.parse_args().data)
    with tempfile.TemporaryDirectory() as scratch:
        for example in records.examples(records.rows("test")):
            np.save(Path(scratch, f"{example['row']}.npy"), example["points"])
        figures = {name: measure(Path(scratch), name) for name in ("upright", "any")}
    print(json.dumps(figures | record.provenance(), indent=2))


if __name__ == "__main__":
    main()
