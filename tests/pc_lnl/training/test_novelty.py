import dataclasses
import json

import keras
import numpy as np
import pytest

import pc_lnl
from pc_lnl.storage.card import Card
from pc_lnl.storage.novelty import Novelty, unknown_label
from pc_lnl.training.novelty import _upper_bound
from tests.helpers import blob
from tfrecords_tools.datasets.solids import SOLIDS, sample_solid


def test_the_score_is_the_higher_of_two_tests_in_numpy_and_in_keras_and_survives_storing():
    random = np.random.default_rng(0)
    prototypes, weights = random.normal(size=(5, 16)), random.normal(size=16)
    rows = np.float32(random.normal(size=(40, 16)))
    expected = []
    for row in rows / np.linalg.norm(rows, axis=1, keepdims=True):
        nearest = max(row @ x / np.linalg.norm(x) for x in prototypes)
        expected.append(max((1 - nearest) / 0.8, row @ weights + 0.3))
    card = Card(["a", "b"], pc_lnl.Preparation(), novelty=Novelty.of(prototypes, 0.8, weights, 0.3))
    novelty = Card.from_json(card.to_json()).novelty
    np.testing.assert_allclose(novelty.score(rows), expected, atol=0.01)
    np.testing.assert_allclose(novelty.score(7 * rows, keras.ops), novelty.score(rows), atol=1e-5)


@pytest.mark.parametrize("count", [10, 50, 1000])
def test_the_threshold_refuses_one_known_value_in_a_hundred_however_few_it_saw(count):
    draws = np.random.default_rng(0).normal(size=(300, count + 200))
    refused = [np.mean(draw[count:] > _upper_bound(draw[:count])) for draw in draws]
    assert np.mean(refused) == pytest.approx(0.01, abs=0.005)


def test_a_class_named_unknown_stays_distinct():
    assert unknown_label(["cup"]) == "unknown"
    assert unknown_label(["cup", "Unknown"]) == "unknown?"
    assert unknown_label(["unknown?", "unknown"]) == "unknown??"


def test_a_trained_model_knows_its_own_kinds_and_refuses_a_swarm(classifier, run, cli, tmp_path):
    assert (classifier.novelty([sample_solid(x, seed=700).points for x in SOLIDS]) < 1).all()
    assert pc_lnl.evaluate(classifier, "shapes").refused < 0.05
    np.save(file := tmp_path / "swarm.npy", blob(0, 2000))
    refused, named = (
        json.loads(cli("predict", file, "--model", run, "--format", "json", *flags).out)[0]
        for flags in ([], ["--no-unknown"])
    )
    assert refused["label"] == "unknown" and refused["novelty"] > 1
    assert named == refused | {"label": refused["top"][0]["label"]}


def test_a_model_without_a_summary_refuses_nothing(classifier):
    card = dataclasses.replace(classifier.card, novelty=None)
    bare = pc_lnl.Classifier.from_card(classifier.model, card)
    np.testing.assert_allclose(bare.predict(blob(0)), classifier.predict(blob(0)), atol=1e-6)
    assert pc_lnl.evaluate(bare, "shapes").refused is None
    with pytest.raises(pc_lnl.InputError, match="keeps no summary"):
        bare.novelty(blob(0))
