"""Classifies many files, so that a bad one costs only its own answer."""

import dataclasses
import glob
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pc_lnl.inference.predictor import Predictor
from pc_lnl.storage.novelty import THRESHOLD, unknown_label
from tfrecords_tools.errors import InputError
from tfrecords_tools.progress import progress_bar
from tfrecords_tools.readers.scenes import is_las
from tfrecords_tools.sources.folders import cloud_files

_SCENE_METRES, _SURVEY_ORIGIN = 20, 50_000
_PLAN_CELLS, _SCENE_COVER = 12, 0.3


@dataclasses.dataclass(frozen=True)
class Answer:
    """`probability` is the likeliest class's, even where `label` is unknown.

    `box` has the corners `min` and `max` in the file's own axes, and `centre` is its middle.
    `novelty` is above 1 for an unknown kind, and `None` if the model cannot tell.
    """

    file: str
    label: str
    probability: float
    top: list[dict[str, str | float]]
    centre: list[float]
    box: dict[str, list[float]]
    novelty: float | None = None


def find_files(patterns: Iterable[str]) -> tuple[list[str], list[str]]:
    """Expands folders and globs. Returns the files, and a message for each that gave none."""
    files, problems = [], []
    for pattern in patterns:
        matches = (
            [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))
        )
        found = [
            str(f) for m in matches for f in (cloud_files(Path(m)) if Path(m).is_dir() else [m])
        ]
        if not found:
            problems.append(
                f"{pattern}: {'holds no clouds or meshes' if matches else 'no such file'}"
            )
        files += found
    return list(dict.fromkeys(files)), problems


def predict_files(
    model: Predictor,
    files: list[str],
    top: int,
    min_probability: float,
    up: str | None = None,
    columns: str | None = None,
    refuse_scenes: bool = False,
    unknown_kinds: bool = True,
) -> tuple[list[Answer], list[str]]:
    """Returns an answer for each readable file, and a message for each other.

    `refuse_scenes` is for a model that knows nothing as wide as a tile. Without
    `unknown_kinds`, a novel object gets the label of its nearest class.
    """
    good, boxes, problems = [], [], []

    def clouds() -> Iterator[np.ndarray]:
        with progress_bar() as bar:
            for file in bar.track(files, description="classifying"):
                try:
                    opened = model.open(file, up, columns)
                    cloud = model.read(opened, name=file)
                    if refuse_scenes and _is_scene(file, cloud):
                        raise InputError(
                            f"{file}: is a whole scene, not one object; label its points with "
                            "pc-lnl segment, and cut objects from it with pc-lnl cut"
                        )
                except InputError as error:
                    problems.append(str(error))
                else:
                    good.append(file)
                    boxes.append(opened.box_in_file())
                    yield cloud

    answers, names = [], model.class_names
    probabilities, refusals, novelties = model.predict_raw(clouds())
    for i, row in enumerate(probabilities.tolist()):
        if i in refusals:
            problems.append(f"{good[i]}: {refusals[i]}")
            continue
        ranked = sorted(zip(names, row, strict=True), key=lambda pair: -pair[1])
        label, best = ranked[0]
        novelty = None if novelties is None else float(novelties[i])
        if best < min_probability or (unknown_kinds and novelty and novelty > THRESHOLD):
            label = unknown_label(names)
        entries: list[dict[str, Any]] = [{"label": n, "probability": p} for n, p in ranked[:top]]
        box = dict(zip(("min", "max"), boxes[i].tolist(), strict=True))
        centre = boxes[i].mean(axis=0).tolist()
        answers.append(Answer(good[i], label, best, entries, centre, box, novelty))
    return answers, problems


def _is_scene(file: str, cloud: np.ndarray) -> bool:
    """Whether a survey's points cover ground that is over 20 m wide both ways.

    A file of another kind may be a small thing in millimetres.
    """
    plan = cloud[:: len(cloud) // 2**14 + 1, :2]
    if not (is_las(file) or file.lower().endswith(".bin") or np.abs(plan).min() > _SURVEY_ORIGIN):
        return False
    low, high = np.quantile(plan, [0.01, 0.99], axis=0)
    if min(high - low) < _SCENE_METRES:
        return False
    counts = np.histogramdd(plan, _PLAN_CELLS, list(zip(low, high, strict=True)))[0]
    return bool(np.mean(counts > 0) > _SCENE_COVER)
