"""Draws the manual's pictures of the shipped model.

python -m experiments.pictures MODELNET40
"""

import argparse
import tempfile
from pathlib import Path

from experiments.tables.pages import DOCS
from pc_lnl.cli.demo import classify_furniture
from pc_lnl.evaluation.sample import Sample
from pc_lnl.inference.loading import load_classifier
from pc_lnl.report import figures, introspection
from tfrecords_tools import open_data, read_points
from tfrecords_tools.inspection.pictures import draw_samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="MODELNET40")
    records, model = open_data(parser.parse_args().data), load_classifier("modelnet40")
    with tempfile.TemporaryDirectory() as folder:
        answers = classify_furniture(Path(folder))
        clouds = {f"{x.label}, {x.probability:.0%}": read_points(x.file) for x in answers}
    draw_samples(clouds, "z", DOCS / "answers.png")

    sample = Sample(model, records, records.rows("test"))
    descriptors = introspection.descriptors(model, list(sample.clouds()))
    assert descriptors is not None
    figures.tsne(descriptors, sample.labels, model.class_names).savefig(DOCS / "tsne.png", dpi=90)


if __name__ == "__main__":
    main()
