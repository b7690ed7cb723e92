"""Times everything beside the textbook DGCNN. Use an idle Linux machine.

    python -m experiments.benchmark

Each part replaces its own figures in the file. Under KERAS_BACKEND=jax, the parts that need
TensorFlow are left out. With PyTorch installed, its DGCNN is timed too.
"""

import argparse
import os
from pathlib import Path

from experiments import record
from experiments.benchmark import grid
from experiments.benchmark.measuring import in_subprocess

ANY_BACKEND = ("networks", "layers")
TENSORFLOW_ONLY = ("interfaces", "data", "scenes")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = ANY_BACKEND + TENSORFLOW_ONLY * (os.environ.get("KERAS_BACKEND") != "jax")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--networks", nargs="+", choices=grid.OURS, default=grid.OURS)
    parser.add_argument("--points", nargs="+", type=int, default=grid.POINTS)
    parser.add_argument(
        "--longest", type=float, default=8, help="leave out calls that would take more seconds"
    )
    parser.add_argument("--out", type=Path, default=record.RESULTS / "benchmark.json")
    args = parser.parse_args()
    origin = in_subprocess("experiments.record:provenance")
    for part in args.parts:
        if part == "networks":
            figures = grid.run(args.networks, args.points, args.longest)
        else:
            figures = in_subprocess(f"experiments.benchmark.{part}:run")
        record.add(args.out, part, origin | figures)
        print(f"{part}: written to {args.out}", flush=True)


if __name__ == "__main__":
    main()
