import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

import pc_lnl
from pc_lnl.config import PAPER_RECIPE, Config, Network, Preparation
from pc_lnl.distribute import cluster
from pc_lnl.evaluation.sample import Sample
from pc_lnl.tasks.classification import Classification
from pc_lnl.tasks.objectives import (
    MeanClassAccuracy,
    SmoothedCrossentropy,
    fit_temperature,
    usual_temperature,
)
from pc_lnl.training.compilation import (
    compile_trainer,
)
from pc_lnl.training.defaults import resolve
from pc_lnl.training.distillation import soft_labels
from pc_lnl.training.objects import alignment
from pc_lnl.training.partition import Partition
from tests.helpers import SMALLEST, blob
from tfrecords_tools import open_data


def test_smoothing_leaves_the_true_class_exactly_its_share():
    probabilities = np.array([[0.5, 0.3, 0.2]])
    expected = -np.log(probabilities) @ [0.1, 0.8, 0.1]
    assert float(SmoothedCrossentropy(0.2)([1], np.log(probabilities))) == pytest.approx(
        expected[0]
    )


def test_mean_class_accuracy_counts_only_classes_that_occur():
    metric = MeanClassAccuracy(4)
    metric.update_state(np.array([0, 0]), np.eye(4)[[0, 3]])
    metric.update_state(np.array([0, 0, 2]), np.eye(4)[[1, 1, 2]])
    assert float(metric.result()) == pytest.approx((1 / 4 + 1) / 2)


def test_the_papers_rate_falls_by_cosine_and_its_decay_goes_through_momentum():
    pool, dense = keras.layers.GlobalMaxPooling1D(), keras.layers.Dense(2, use_bias=False)
    network = keras.Sequential([keras.Input((None, 3)), pool, dense])
    recipe = dataclasses.replace(PAPER_RECIPE, jitter=0, weight_decay=0.5)
    task = Classification(Config(Network(), Preparation(), recipe), num_classes=2)
    trainer = compile_trainer(task, network, steps=2)
    start, rates = dense.kernel.numpy(), []
    for _ in range(2):
        rates.append(float(trainer.optimizer.learning_rate))
        trainer.train_on_batch(np.zeros((2, 4, 3)), np.array([0, 1]))
    assert [*rates, float(trainer.optimizer.learning_rate)] == pytest.approx([0.1, 0.0505, 0.001])
    first = -0.1 * 0.5
    second = 0.9 * first - 0.0505 * 0.5 * (1 + first)
    np.testing.assert_allclose(dense.kernel, start * (1 + first + second), rtol=1e-5)


def test_balancing_gives_each_class_the_same_total():
    task = Classification(Config.from_options({"balance": True}), 3)
    weights = task.loss(np.array([3, 0, 1])).class_weights
    assert (3 * weights[0], weights[2]) == pytest.approx((2, 2))


@pytest.mark.parametrize("classes", [2, 40])
def test_a_few_right_answers_lift_sure_ones_above_the_smoothing_but_not_to_certainty(classes):
    logits = np.log(np.where(np.arange(classes) == 0, 0.8, 0.2 / (classes - 1)))
    usual, sure = usual_temperature(0.2, classes), []
    for labels in ([], [0] * 10, [0] * 5 + [1] * 5):
        temperature = fit_temperature(np.tile(logits, (len(labels), 1)), np.int64(labels), usual)
        sure.append(np.exp(logits[0] / temperature) / np.exp(logits / temperature).sum())
    assert sure[0] == pytest.approx(0.98) and 0.98 < sure[1] < 0.995 and sure[2] < 0.85
    assert usual_temperature(0, classes) == 1


def test_calibration_recovers_a_known_temperature():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (5000, 5))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits * 0.5, labels) == pytest.approx(0.5, rel=0.06)


@pytest.mark.parametrize(("clouds", "replicas", "batch"), [(99, 1, 12), (99, 8, 16), (7, 3, 6)])
def test_the_replicas_share_a_batch_equally(clouds, replicas, batch):
    assert PAPER_RECIPE.fitted(clouds, replicas).batch_size == batch


@pytest.mark.parametrize(
    ("options", "kept", "batch"),
    [
        ({}, {}, 32),
        ({"epochs": 5}, {}, 17),
        ({"epochs": 1}, {}, 8),
        ({"epochs": 1, "batch_size": 32}, {}, 32),
        ({"epochs": 1}, {"batch_size": 32}, 32),
    ],
)
def test_only_a_new_short_run_shrinks_the_default_batch(options, kept, batch):
    config, records = Config.from_options(options, kept), open_data("shapes")
    assert resolve(config, records, Partition.of(records, config.recipe)).recipe.batch_size == batch


def test_alignment_tells_square_headings_from_random_ones():
    def turned(angles):
        plans = [(blob(i, 300) @ [1, 1j, 0]) * np.exp(1j * angle) for i, angle in enumerate(angles)]
        return np.stack([np.real(plans), np.imag(plans)], axis=-1)

    assert alignment(turned(np.arange(200) * np.pi / 2)) > 0.9
    assert alignment(turned(np.random.default_rng(0).uniform(0, 7, 200))) < 0.25


def test_the_loss_of_mixed_clouds_is_that_of_their_labels_in_proportion():
    pool = keras.layers.GlobalAveragePooling1D()
    network = keras.Sequential([keras.Input((None, 3)), pool, keras.layers.Dense(3)])
    network.set_weights([5 * np.eye(3), np.zeros(3)])
    options = {"mix": 1, "stretch": 1, "shift": 0, "label_smoothing": 0}
    trainer = compile_trainer(Classification(Config.from_options(options), 3), network, None)
    labels = np.arange(6) % 3
    clouds = np.float32(np.eye(3)[labels][:, None].repeat(50, axis=1))
    logits, shares = outputs = trainer(clouds, training=True)
    # Each cloud's mean is its mixed label.
    expected = -np.sum(logits / 5 * keras.ops.log_softmax(logits), axis=1).mean()
    assert float(trainer.compute_loss(clouds, labels, outputs)) == pytest.approx(expected, rel=1e-5)
    assert np.min(shares) >= 0.1 and trainer(clouds).shape == (6, 3)
    assert np.isfinite(trainer.train_on_batch(clouds, labels)).all()


def test_a_student_learns_from_its_teachers_answers_and_has_seen_their_clouds(
    run, classifier, tmp_path
):
    records = open_data("shapes")
    rows = records.rows("test")
    sample = Sample(classifier, records, rows)
    expected = (np.eye(6)[sample.labels] + sample.probabilities()) / 2
    np.testing.assert_allclose(soft_labels(str(run.parent), records, rows), expected, atol=1e-5)
    options = SMALLEST | {"epochs": 1, "mix": 0.5, "sparse_scans": 0.5, "validation_share": 0}
    student = pc_lnl.train(records, tmp_path, teacher=run, **options)
    assert student.card.seen.mask(records).sum() == classifier.card.seen.mask(records).sum()


@pytest.mark.skipif(bool(tf.config.get_visible_devices("GPU")), reason="is about the CPU")
@pytest.mark.parametrize(
    ("flags", "model", "expected"),
    [
        ("avx2 avx512_bf16", "accurate", True),
        ("avx2", "accurate", False),
        ("avx512_bf16", "paper", False),
    ],
)
def test_a_cpu_takes_bfloat16_only_where_it_is_quicker(
    flags, model, expected, tmp_path, monkeypatch
):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}")
    monkeypatch.setattr(cluster, "_CPU_INFO", tmp_path / "cpuinfo")
    network = Config.from_options({"model": model}).network
    assert cluster.Cluster.join().gain_from_mixed_precision(network) is expected
