"""Scores a model on labelled data."""

import dataclasses
from typing import Any

import numpy as np

from pc_lnl.evaluation.choice import open_for
from pc_lnl.evaluation.metrics import Scores
from pc_lnl.evaluation.robustness import Robustness, measure_robustness
from pc_lnl.evaluation.sample import Sample
from pc_lnl.evaluation.scenes import SceneScores, score_scenes, total
from pc_lnl.inference.opening import load_any
from pc_lnl.inference.predictor import Predictor
from pc_lnl.inference.scenes import ScenePredictor
from pc_lnl.storage.novelty import THRESHOLD
from tfrecords_tools.cloud import Cloud
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.records.index import Records

_MAX_VOTES = 100
_VOTE_STRETCH = 1.15


@dataclasses.dataclass(frozen=True)
class Evaluation(Scores):
    """The plain scores and, apart from them, any under corruptions or with voting.

    Attributes:
        seen: how many of the scored clouds the model was trained on.
        unseen: the scores on the others, if there are both.
        refused: the share that `predict` takes for unknown kinds, which changes no score.
    """

    seen: int = 0
    unseen: Scores | None = None
    refused: float | None = None
    robustness: Robustness | None = None
    voted: Scores | None = None

    def summary(self) -> dict[str, Any]:
        summary = super().summary() | {"seen": self.seen, "refused": self.refused}
        summary |= self.robustness.summary() if self.robustness else {}
        others = {"unseen": self.unseen, "voted": self.voted}
        return summary | {name: scores.summary() for name, scores in others.items() if scores}


def evaluate(
    model: PathLike | Predictor | ScenePredictor,
    data: PathLike | Records,
    split: str | None = None,
    up: str | None = None,
    columns: str | None = None,
    skip_bad: bool = False,
    corruptions: bool = False,
    votes: int = 1,
    classes: PathLike | None = None,
    labels: str | None = None,
) -> Evaluation | SceneScores:
    """Scores each object, or each labelled point, of a split once. Classes are matched by name.

    >>> pc_lnl.evaluate("run", "my_folder", split="test").macc

    Args:
        model: a classifier or segmenter, a run folder, a saved model or an export.
        data: a converted folder, a built-in set's name, or any source.
        split: by default the data's test split or, if it came without one, every cloud that the
            model has not seen. `"all"` takes everything.
        up, columns: how to read a source, if not as the model's training files were read.
        skip_bad: whether to leave out a source's unreadable files instead of refusing.
        corruptions: whether to score under ModelNet-C's corruptions and at random headings too.
        votes: above 1, also score the mean answer to each cloud and to stretched copies of it.
        classes, labels: for scenes, as for `train`. Without a `classes.toml` in the data, its codes
            are those of the model's classes.
    """
    if not 1 <= votes <= _MAX_VOTES:
        raise InputError(f"votes must be from 1 to {_MAX_VOTES}, not {votes}")
    model = model if isinstance(model, Predictor | ScenePredictor) else load_any(model)
    if isinstance(model, ScenePredictor) and (corruptions or votes > 1):
        raise InputError("corruptions and votes are for objects; this model labels scenes")
    records = open_for(model, data, up, columns, skip_bad, classes, labels)
    if isinstance(model, ScenePredictor):
        return total((x.scores, x.is_seen) for x in score_scenes(model, records, split))
    sample = Sample.open(model, records, split)
    probabilities, _, novelty = sample.outputs()
    scores = Scores.of(sample.model.class_names, sample.labels, probabilities)
    return Evaluation(
        **vars(scores),
        seen=int(sample.seen.sum()),
        unseen=sample.score_unseen(probabilities),
        refused=None if novelty is None else float(np.mean(novelty > THRESHOLD)),
        robustness=measure_robustness(sample, scores) if corruptions else None,
        voted=_vote(sample, probabilities, votes) if votes > 1 else None,
    )


def _vote(sample: Sample, first: np.ndarray, votes: int) -> Scores:
    random = np.random.default_rng(0)

    def stretch(cloud: Cloud) -> Cloud:
        return cloud.transformed(np.diag(random.uniform(1 / _VOTE_STRETCH, _VOTE_STRETCH, 3)))

    total = first + sum(sample.probabilities(stretch) for _ in range(votes - 1))
    return Scores.of(sample.model.class_names, sample.labels, total / votes)
