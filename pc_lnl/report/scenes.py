"""The sections of a segmenter's report."""

import heapq
import math

import numpy as np
from matplotlib.figure import Figure

from pc_lnl.evaluation.phrases import rival
from pc_lnl.evaluation.scenes import SceneScores, ScoredScene, score_scenes, total
from pc_lnl.inference.segmenter import Segmenter
from pc_lnl.report.page import Markup, bar, headline, image, section, table, tag
from pc_lnl.report.sections import confusion
from tfrecords_tools.inspection.maps import class_colours, draw_legend, draw_map
from tfrecords_tools.records.index import Records

_MAPS = 8
_MAP_POINTS = 1_000_000


def sections(
    segmenter: Segmenter, records: Records, split: str | None, training: list[Markup]
) -> list[Markup]:
    """Scores a split, and keeps a sample of the scenes with the most wrong labels for the maps."""
    parts: list[tuple[SceneScores, bool]] = []
    worst: list[ScoredScene] = []
    for scene in score_scenes(segmenter, records, split):
        parts.append((scene.scores, scene.is_seen))
        if scene.scores.count:
            worst = heapq.nsmallest(_MAPS, [*worst, _thinned(scene)], key=lambda x: x.scores.oa)
    scores = total(parts)
    measures = {
        "mean IoU": f"{scores.miou:.1%}",
        "overall accuracy": f"{scores.oa:.1%}",
        "calibration error": f"{scores.ece:.3f}",
        "labelled points": f"{scores.count:,}",
    }
    maps = section(
        "Maps",
        "Seen from above, the scenes with the most wrong labels first. The map of errors shows "
        "them through whatever lies above. Black points have no true class.",
        *(tag("div", tag("h3", _title(x)), image(_maps(x), x.file)) for x in worst),
    )
    return [
        headline(measures),
        *_seen(scores),
        _classes(scores),
        maps,
        confusion(scores),
        *training,
    ]


def _seen(scores: SceneScores) -> list[Markup]:
    text = f"{scores.seen:,} of these {scores.count:,} points were used in training."
    rest = f" On the others, the mean IoU is {scores.unseen.miou:.1%}." if scores.unseen else ""
    return [section("These figures include training scenes", text + rest)] if scores.seen else []


def _classes(scores: SceneScores) -> Markup:
    rows = [
        (name, f"{own['count']:,}", bar(own["iou"]), f"{own['accuracy']:.1%}", rival(own))
        for name, own in sorted(scores.per_class.items(), key=lambda item: item[1]["iou"])
    ]
    return section(
        "Classes",
        "The weakest come first. IoU is the share of right labels among the points that are of a "
        "class or were given it.",
        table(("class", "points", "IoU", "found", "most often taken for"), rows),
    )


def _thinned(scene: ScoredScene) -> ScoredScene:
    rows = slice(None, None, math.ceil(len(scene.points) / _MAP_POINTS))
    points, labels, answers = (x[rows].copy() for x in (scene.points, scene.labels, scene.answers))
    return scene._replace(points=points, labels=labels, answers=answers)


def _title(scene: ScoredScene) -> str:
    return f"{scene.file}: {1 - scene.scores.oa:.1%} wrong"


def _maps(scene: ScoredScene) -> Figure:
    names = scene.scores.class_names
    colours, known = class_colours(names), scene.labels >= 0
    width, depth = np.ptp(scene.points[:, :2], axis=0) + 1e-9
    figure = Figure((9.6, 1 + 3 * np.clip(depth / width, 0.3, 1.6)), layout="constrained")
    truth, answers, errors = figure.subplots(1, 3)
    draw_map(truth, scene.points, scene.labels, colours)
    draw_map(answers, scene.points, scene.answers, colours)
    wrong = known & (scene.answers != scene.labels)
    on_top = np.c_[scene.points[:, :2], wrong]
    draw_map(errors, on_top, np.where(known, wrong, -1), ["#eeeeee", "#d81b33"])
    for axes, title in ((truth, "truth"), (answers, "answer"), (errors, "errors")):
        axes.set_title(title)
    shown = np.union1d(scene.labels[known], scene.answers).tolist()
    draw_legend(figure, [names[i] for i in shown], [colours[i] for i in shown])
    return figure
