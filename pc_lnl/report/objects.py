"""The sections of a classifier's report."""

from collections.abc import Iterator

import numpy as np

from pc_lnl.evaluation.metrics import Scores
from pc_lnl.evaluation.phrases import rival, span
from pc_lnl.evaluation.sample import Sample
from pc_lnl.inference.classifier import Classifier
from pc_lnl.report import figures, introspection
from pc_lnl.report.page import Markup, bar, headline, image, section, table, tag
from pc_lnl.report.sections import confusion
from tfrecords_tools.cloud import Cloud
from tfrecords_tools.records.index import Records

_MISTAKES = 16
_EMBEDDED = 2500
"""At most this many clouds go into the t-SNE."""


def sections(
    classifier: Classifier, records: Records, split: str | None, training: list[Markup]
) -> list[Markup]:
    """Scores a split. The `training` curves come after the mistakes."""
    sample = Sample.open(classifier, records, split)
    probabilities = sample.probabilities()
    scores = Scores.of(classifier.class_names, sample.labels, probabilities)

    wrong = np.flatnonzero(probabilities.argmax(axis=1) != sample.labels)
    worst = wrong[np.argsort(-probabilities[wrong].max(axis=1), kind="stable")][:_MISTAKES]
    embedded = np.sort(np.random.default_rng(0).permutation(scores.count)[:_EMBEDDED])
    wanted, most = {*worst, *embedded}, classifier.preparation.num_points
    clouds = {i: cloud.thinned(most) for i, cloud in enumerate(sample.clouds()) if i in wanted}

    return [
        _headline(scores),
        *_seen(sample, probabilities),
        _classes(scores),
        confusion(scores),
        _mistakes(sample, probabilities, {i: clouds[i] for i in worst}),
        *training,
        *_internals(classifier, [clouds[i] for i in embedded], sample.labels[embedded]),
    ]


def _headline(scores: Scores) -> Markup:
    measures = {
        "overall accuracy": f"{scores.oa:.1%}",
        "its 95% interval": span(scores.oa_interval),
        "mean class accuracy": f"{scores.macc:.1%}",
        "weighted F1": f"{scores.weighted_f1:.3f}",
        "calibration error": f"{scores.ece:.3f}",
        "clouds": f"{scores.count:,}",
    }
    return headline(measures)


def _seen(sample: Sample, probabilities: np.ndarray) -> Iterator[Markup]:
    if count := sample.seen.sum():
        text = f"{count:,} of these {len(sample.rows):,} clouds were used in training."
        unseen = sample.score_unseen(probabilities)
        rest = f"On the others, overall accuracy is {unseen.oa:.1%}." if unseen else ""
        yield section("These figures include training clouds", f"{text} {rest}".strip())


def _classes(scores: Scores) -> Markup:
    rows = [
        (
            name,
            own["count"],
            bar(own["accuracy"]),
            span(own["interval"]),
            f"{own['f1']:.3f}",
            rival(own),
        )
        for name, own in sorted(scores.per_class.items(), key=lambda item: item[1]["accuracy"])
    ]
    header = ("class", "clouds", "accuracy", "95% interval", "F1", "most often taken for")
    return section("Classes", "The weakest come first.", table(header, rows))


def _mistakes(sample: Sample, probabilities: np.ndarray, clouds: dict[int, Cloud]) -> Markup:
    names, cards = sample.model.class_names, []
    for i, cloud in clouds.items():
        identity = sample.records.clouds[sample.rows[i]].id
        caption = tag(
            "figcaption",
            tag("div", tag("b", names[sample.labels[i]]), "taken for"),
            tag("div", tag("b", names[probabilities[i].argmax()]), f"{probabilities[i].max():.1%}"),
            identity,
        )
        cards.append(tag("figure", image(figures.cloud(cloud.points), identity), caption))
    explanation = "Look here for wrong labels and a wrong up axis." if cards else "There are none."
    gallery = tag("div", *cards, attributes='class="gallery"')
    return section("The most confident mistakes", explanation, gallery)


def _internals(classifier: Classifier, clouds: list[Cloud], labels: np.ndarray) -> Iterator[Markup]:
    if (
        len(clouds) > 3
        and (descriptors := introspection.descriptors(classifier, clouds)) is not None
    ):
        yield section(
            "Shape descriptors",
            f"A t-SNE of {len(clouds):,} clouds' features. Classes that mix here get confused.",
            image(figures.tsne(descriptors, labels, classifier.class_names), "t-SNE"),
        )
    if (weights := introspection.fusion_weights(classifier)) is not None:
        yield section(
            "Fusion weights",
            "Each level's learned share of the fused features, from the shallowest to the deepest.",
            table(("level", "weight"), [(i, bar(x)) for i, x in enumerate(weights, 1)]),
        )
    if found := introspection.neighbours(classifier, clouds[0]):
        yield section(
            "One point's neighbours",
            "Local neighbours lie close. Non-local ones have like surroundings, wherever they lie.",
            image(figures.neighbours(found), "neighbours"),
        )
