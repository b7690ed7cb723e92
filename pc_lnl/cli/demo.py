"""The shipped models on furniture and on a town, then the way of the data on generated shapes."""

import logging
import shlex
from pathlib import Path

import numpy as np
import trimesh

from pc_lnl.evaluation.metrics import Scores
from pc_lnl.evaluation.scoring import evaluate
from pc_lnl.inference.files import Answer, predict_files
from pc_lnl.inference.loading import load_classifier
from pc_lnl.inference.opening import load_for_scenes
from pc_lnl.inference.scene_files import segment_file
from pc_lnl.models.shipped import DEFAULT_CLASSIFIER, DEFAULT_SEGMENTER, SHIPPED
from pc_lnl.training.entry import train
from tfrecords_tools.conversion import convert
from tfrecords_tools.datasets.solids import SOLIDS, sample_solid
from tfrecords_tools.datasets.town import write_town
from tfrecords_tools.inspection.maps import draw_scenes
from tfrecords_tools.readers.scenes import read_scene

log = logging.getLogger(__name__)


def _legs(x: int, y: int, height: int) -> list[tuple[int, ...]]:
    return [(i, j, 0, i + 4, j + 4, height) for i in (0, x - 4) for j in (0, y - 4)]


_FURNITURE: dict[str, list[tuple[int, ...]]] = {
    "chair": [*_legs(44, 44, 42), (0, 0, 42, 44, 44, 46), (0, 40, 46, 44, 44, 92)],
    "table": [*_legs(140, 90, 70), (0, 0, 70, 140, 90, 74)],
    "bookshelf": [
        *((x, 0, 0, x + 2, 30, 182) for x in (0, 88)),
        *((0, 0, z, 90, 30, z + 2) for z in range(0, 181, 36)),
    ],
}
"""Each is made of boxes, given by two corners in centimetres."""


def classify_furniture(out: Path) -> list[Answer]:
    """Writes a few meshes into `out`, and asks the shipped model what they are."""
    files = [out / "furniture" / f"{name}.off" for name in _FURNITURE]
    files[0].parent.mkdir(parents=True, exist_ok=True)
    for file in files:
        boxes = [trimesh.creation.box(bounds=np.reshape(b, (2, 3))) for b in _FURNITURE[file.stem]]
        trimesh.util.concatenate(boxes).export(file)
    log.info("classifying three meshes with the shipped model, %s", DEFAULT_CLASSIFIER)
    return predict_files(
        load_classifier(SHIPPED[DEFAULT_CLASSIFIER]),
        [str(file) for file in files],
        top=2,
        min_probability=0,
    )[0]


def label_town(out: Path) -> tuple[Scores, Path]:
    """Labels a generated airborne scan with the shipped model. Returns its scores and a map."""
    log.info("labelling a generated town with the shipped model, %s", DEFAULT_SEGMENTER)
    model, folder = load_for_scenes(SHIPPED[DEFAULT_SEGMENTER]), out / "town"
    (folder / "truth" / "test").mkdir(parents=True, exist_ok=True)
    truth = write_town(folder / "truth" / "test" / "town.laz", seed=0, size=100)
    scan = write_town(folder / "scan.laz", seed=0, size=100, labelled=False)
    segment_file(model, scan, labelled := folder / "labelled" / scan.name)
    scenes = {"truth": read_scene(truth), "answer": read_scene(labelled)}
    maps = {
        title: (x.points, model.classes.labels(np.asarray(x.codes))) for title, x in scenes.items()
    }
    draw_scenes(maps, model.class_names, folder / "map.png")
    return evaluate(model, folder / "truth"), folder / "map.png"


def train_on_shapes(out: Path) -> tuple[Scores, list[Answer]]:
    """Converts, trains and evaluates in `out`, then classifies a new file of each kind."""
    records = convert("shapes", out / "data")
    train(records, out / "run", epochs=12, batch_size=16, width=0.5, num_blocks=2)
    classifier = load_classifier(out / "run")
    scores = evaluate(classifier, records)
    files = [out / "samples" / f"{name}.npy" for name in SOLIDS]
    files[0].parent.mkdir(exist_ok=True)
    for file in files:
        np.save(file, sample_solid(file.stem, seed=1000).points)
    answers, _ = predict_files(classifier, [str(file) for file in files], top=1, min_probability=0)
    command = shlex.join(["pc-lnl", "predict", str(files[0]), "--model", str(out / "run")])
    log.info("next, try: %s", command)
    return scores, answers
