"""Builds generated houses, cars, clutter, banks and rough grass into real airborne tiles.

    python -m experiments.infill FRANCE --out data/infilled

The training tiles hold flat land and some twenty buildings, all with low roofs. Each is written as
it is, and several times with more things in it. Those are scanned by the tile's own pulses, so they
have its density and scan pattern, and cast shadows. The validation and test tiles stay as they are.
"""

import argparse
import shutil
from pathlib import Path

import laspy
import numpy as np

from experiments.infill.scanning import infilled

VALIDATION = "town_77055_627755.laz"
COPIES = 6


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("france", metavar="FRANCE", type=Path, help="with train and test folders")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    args = parser.parse_args()
    for split in ("train", "validation", "test"):
        (args.out / split).mkdir(parents=True)
    random = np.random.default_rng(0)
    for file in (args.france / "classes.toml", *sorted(args.france.glob("*/*.laz"))):
        name = (
            Path("validation", file.name)
            if file.name == VALIDATION
            else file.relative_to(args.france)
        )
        shutil.copyfile(file, args.out / name)
        for copy in range(COPIES if name.parent.name == "train" else 0):
            infilled(laspy.read(file), random).write(
                args.out / name.with_stem(f"{file.stem}_{copy}")
            )


if __name__ == "__main__":
    main()
