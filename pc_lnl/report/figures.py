"""The report's pictures. Names are drawn as they are, never as formulas."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from pc_lnl.evaluation.metrics import Scores
from pc_lnl.report.introspection import Neighbours
from tfrecords_tools.inspection.pictures import draw_cloud, project

_NAMED_CLASSES = 60
"""More names than this cannot be read in one picture."""


def curves(history: Sequence[Mapping[str, float]]) -> Figure:
    """Loss and accuracy by epoch."""
    figure = Figure((9, 3), layout="constrained")
    epochs = [row["epoch"] for row in history]
    titles = {"loss": "loss"} | ({"miou": "mIoU"} if "miou" in history[0] else {"oa": "OA"})
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for prefix, label in (("", "training, augmented"), ("val_", "validation")):
            if prefix + key in history[0]:
                values = [row[prefix + key] for row in history]
                axes.plot(epochs, values, marker="." if len(epochs) < 20 else "", label=label)
        axes.set(xlabel="epoch", ylabel=title)
        axes.grid(alpha=0.3)
    axes.legend()
    return figure


def confusion(scores: Scores) -> Figure:
    """Each true class's answers as shares, with the counts where there is room."""
    used = np.flatnonzero(scores.confusion.sum(axis=0) + scores.confusion.sum(axis=1))
    counts = scores.confusion[np.ix_(used, used)]
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    side = min(10, 3 + 0.25 * len(used))
    figure = Figure((side, side), layout="constrained")
    axes = figure.add_subplot(xlabel="answer", ylabel="true class")
    axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1))
    if len(used) <= _NAMED_CLASSES:
        names = [scores.class_names[i][:24] for i in used.tolist()]
        axes.set_xticks(range(len(used)), names, rotation=90, fontsize=8, parse_math=False)
        axes.set_yticks(range(len(used)), names, fontsize=8, parse_math=False)
        for i, j in np.argwhere(counts):
            colour = "white" if shares[i, j] > 0.4 else "black"
            axes.text(j, i, counts[i, j], ha="center", va="center", fontsize=6.5, color=colour)
    return figure


def tsne(descriptors: np.ndarray, labels: np.ndarray, class_names: Sequence[str]) -> Figure:
    """The descriptors in two dimensions, each class named at its middle."""
    perplexity = min(30, (len(labels) - 1) / 3)
    places = TSNE(perplexity=perplexity, metric="cosine", random_state=0).fit_transform(descriptors)
    figure = Figure((9, 8), layout="constrained")
    axes = figure.add_subplot(xticks=[], yticks=[])
    classes, numbers = np.unique(labels, return_inverse=True)
    palette = np.vstack([matplotlib.colormaps[name](range(20)) for name in ("tab20", "tab20b")])
    order = np.r_[0:20:2, 20:40, 1:20:2]
    size = np.clip(8000 / len(labels), 6, 40)
    axes.scatter(places[:, 0], places[:, 1], s=size, c=palette[order[numbers % 40]])
    backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
    for label in classes if len(classes) <= _NAMED_CLASSES else ():
        x, y = np.median(places[labels == label], axis=0)
        axes.text(x, y, class_names[label][:24], fontsize=8, bbox=backing, parse_math=False)
    return figure


def cloud(points: np.ndarray) -> Figure:
    """A small picture of an upright cloud."""
    figure = Figure((2, 2))
    draw_cloud(figure.add_axes((0, 0, 1, 1), xlim=(-1.05, 1.05), ylim=(-1.05, 1.05)), points, 2)
    return figure


def neighbours(found: Neighbours) -> Figure:
    """One point's neighbours on its shape, a panel for each graph."""
    figure = Figure((4.5 * len(found.graphs), 4.5), layout="constrained")
    panels = figure.subplots(1, len(found.graphs), squeeze=False)[0]
    for axes, (title, others) in zip(panels, found.graphs.items(), strict=True):
        axes.scatter(*project(found.cloud), s=6, c="silver", linewidths=0)
        for other in others:
            axes.plot(*project(np.stack([found.point, other])), c="tab:blue", lw=0.6, alpha=0.6)
        axes.scatter(*project(others), s=24, c="tab:blue", zorder=3)
        axes.scatter(*project(found.point), s=110, c="crimson", marker="*", zorder=4)
        axes.set(title=title, aspect=1)
        axes.set_axis_off()
    return figure
