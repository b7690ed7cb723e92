"""Trains a shipped classifier and puts it in the package. The same command resumes.

    python -m experiments.shipped modelnet40 MODELNET40 MESHES --out runs/modelnet40

It trains in the stages of `NAME.toml`, each from the last one's backbone. MESHES is a folder of
ModelNet meshes. Their shapes are held out, so that other experiments can score on them.
"""

import argparse
import logging
import shutil
import tomllib
from pathlib import Path

import pc_lnl
from pc_lnl.models.shipped import DEFAULT_SEGMENTER, SHIPPED
from pc_lnl.storage.paths import HISTORY_FILE, MODEL_FILE


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", choices=sorted(SHIPPED.keys() - {DEFAULT_SEGMENTER}))
    parser.add_argument("data", metavar="MODELNET40")
    parser.add_argument("meshes", metavar="MESHES", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pc_lnl").setLevel(logging.INFO)
    stages = tomllib.loads(Path(__file__).with_name(f"{args.name}.toml").read_text())
    held = [file.stem for file in args.meshes.rglob("*.off")]
    init = None
    for name, options in stages.items():
        run = args.out / name
        pc_lnl.train(args.data, run, hold_out=held, **{"init": init} | options)
        init = str(run)
    for name in (MODEL_FILE, HISTORY_FILE):
        shutil.copyfile(run / name, SHIPPED[args.name] / name)


if __name__ == "__main__":
    main()
