"""Scores a model's label for each point of some scenes."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pc_lnl.evaluation.choice import choose_rows
from pc_lnl.evaluation.metrics import Scores
from pc_lnl.inference.scenes import ScenePredictor
from tfrecords_tools.classes import Classes
from tfrecords_tools.errors import InputError
from tfrecords_tools.records.index import Records
from tfrecords_tools.sources.base import class_key

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SceneScores(Scores):
    """Scores whose `count` is that of the labelled points.

    Attributes:
        seen: how many of those the model was trained on.
        unseen: the scores on the others, if there are both.
    """

    seen: int = 0
    unseen: "SceneScores | None" = None

    @property
    def per_class(self) -> dict[str, dict[str, Any]]:
        """With the intersection over union, and no interval: near points are not independent."""
        found = super().per_class
        for figures in found.values():
            figures["iou"] = figures["f1"] / (2 - figures["f1"])
            del figures["interval"]
        return found

    @property
    def miou(self) -> float:
        """The mean IoU of the classes that occur."""
        return float(np.mean([figures["iou"] for figures in self.per_class.values()]))

    def summary(self) -> dict[str, Any]:
        unseen = {"unseen": self.unseen.summary()} if self.unseen else {}
        shared = {k: x for k, x in super().summary().items() if k != "oa_interval"}
        return {"miou": self.miou, **shared, "seen": self.seen, **unseen}


class ScoredScene(NamedTuple):
    """One file's points, with their true classes (-1 for none), the answers and their scores."""

    file: str
    points: np.ndarray
    labels: np.ndarray
    answers: np.ndarray
    scores: SceneScores
    is_seen: bool


def score_scenes(
    model: ScenePredictor, records: Records, split: str | None
) -> Iterator[ScoredScene]:
    """Labels each scene of a split as `segment` would, and scores it in the data's classes."""
    rows, seen = choose_rows(model, records, split)
    records.require_attributes(set(model.preparation.attributes) - {"returns"}, rows)
    names, merging = matched(model.classes, records.classes)
    for is_seen in (False, True):
        own = rows[seen[rows] == is_seen]
        for file, scene, labels in records.scenes(own) if len(own) else ():
            probabilities, known = model.predict(scene) @ merging, labels >= 0
            scores = SceneScores.of(names, labels[known], probabilities[known])
            yield ScoredScene(
                file, scene.points, labels, probabilities.argmax(axis=1), scores, is_seen
            )


def total(parts: Iterable[tuple[SceneScores, bool]]) -> SceneScores:
    """Joins the scores of scenes, each with whether the model has seen it."""
    parts = list(parts)
    whole = SceneScores.joined([scores for scores, _ in parts])
    if not whole.count:
        raise InputError("these scenes have no point of any class; check --classes and --labels")
    unseen = [scores for scores, is_seen in parts if scores.count and not is_seen]
    seen = whole.count - sum(scores.count for scores in unseen)
    others = SceneScores.joined(unseen) if seen and unseen else None
    return dataclasses.replace(whole, seen=seen, unseen=others)


def matched(ours: Classes, theirs: Classes) -> tuple[list[str], np.ndarray]:
    """The data's classes, then any others of the model, and a matrix from the model's to those.

    A class of the model is the data's class of the same name, or else the one with its first code.
    """
    names, keys = list(theirs.names), [class_key(name) for name in theirs.names]
    places = theirs.labels([codes[0] for codes in ours.codes]).tolist()
    for i, name in enumerate(ours.names):
        if class_key(name) in keys:
            places[i] = keys.index(class_key(name))
        elif places[i] < 0:
            log.info("the data has no class %s, so that answer always counts as wrong", name)
            places[i], names = len(names), [*names, name]
    if min(places) >= len(keys):
        raise InputError(
            f"the model's classes ({', '.join(ours.names)}) share no name or code with the data's "
            f"({', '.join(theirs.names)}); match them with --classes"
        )
    return names, np.eye(len(names), dtype=np.float32)[places]
