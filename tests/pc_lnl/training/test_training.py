import itertools
import json
import logging
import shutil

import keras
import numpy as np
import pytest

import pc_lnl
from pc_lnl.config import Preparation, Recipe
from pc_lnl.storage.card import Card
from pc_lnl.tasks.classification import Classification
from pc_lnl.training import cross_validation
from pc_lnl.training.defaults import configure
from pc_lnl.training.objects import Objects
from pc_lnl.training.partition import Partition
from pc_lnl.training.run_folder import RunFolder, exclusive
from pc_lnl.training.statistics import StatisticsMeter
from pc_lnl.training.transfer import take_backbone
from tests.helpers import EPOCHS, SMALLEST, TINY, blob, write_folder
from tfrecords_tools import open_data
from tfrecords_tools.datasets.solids import sample_solid
from tfrecords_tools.records.seen import Seen


def test_a_run_folder_is_complete(run):
    stored = json.loads((run / "run.json").read_text())
    assert stored["settings"].items() >= {"model": "fast", "epochs": EPOCHS, **TINY}.items()
    assert (stored["format_version"], len(stored["class_names"])) == (3, 6)
    splits = json.loads((run / "splits.json").read_text())
    assert {name: len(ids) for name, ids in splits.items()} == {
        "train": 342,
        "validation": 18,
        "test": 120,
    }
    assert len({name for ids in splits.values() for name in ids}) == 480
    history = json.loads((run / "history.json").read_text())
    assert [epoch["epoch"] for epoch in history] == list(range(1, EPOCHS + 1))
    assert history[-1].keys() >= {"loss", "oa", "macc", "val_oa", "val_macc"}
    assert list(run.glob("logs/*/events.out.tfevents.*"))


@pytest.mark.parametrize("model", ["paper", "dgcnn"])
@pytest.mark.slow
def test_the_published_networks_learn_the_shapes(model, tmp_path):
    options = {"num_points": 128, "k": 8, "num_blocks": 2, "width": 0.25, "validation_share": 0}
    classifier = pc_lnl.train("shapes", tmp_path, model=model, epochs=50, **options)
    assert pc_lnl.evaluate(classifier, "shapes").oa > 0.8


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch, caplog):
    options = {**SMALLEST, "epochs": 3, "optimizer": "adamw", "learning_rate": 0.01}
    whole = pc_lnl.train("shapes", tmp_path / "whole", **options)
    save = RunFolder.save_epoch

    def save_then_stop(self, epoch, state, figures):
        save(self, epoch, state, figures)
        if epoch == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(RunFolder, "save_epoch", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        pc_lnl.train("shapes", tmp_path / "parts", **options)
    with pytest.raises(pc_lnl.InputError, match="unfinished"):
        pc_lnl.load(tmp_path / "parts")
    with caplog.at_level(logging.INFO, "pc_lnl"):
        resumed = pc_lnl.train("shapes", tmp_path / "parts", **options)
    assert "resuming from epoch 2" in caplog.text
    for a, b in zip(resumed.model.get_weights(), whole.model.get_weights(), strict=True):
        np.testing.assert_array_equal(a, b)


def test_a_folder_is_never_taken_over(run, tmp_path):
    before = (run / "model.keras").stat().st_mtime_ns
    other = write_folder(tmp_path, [f"{c}/{i}.npy" for c in "ab" for i in range(3)])
    pc_lnl.train("shapes", run, epochs=EPOCHS, **TINY)
    for data, out, epochs, cause in (
        ("shapes", run, 9, f"epochs was {EPOCHS}, now 9"),
        (other, run, EPOCHS, "other data"),
        ("shapes", other, EPOCHS, "holds other files"),
    ):
        with pytest.raises(pc_lnl.InputError, match=cause):
            pc_lnl.train(data, out, epochs=epochs, **TINY)
    with exclusive(run), pytest.raises(pc_lnl.InputError, match="another run"):
        pc_lnl.train("shapes", run, epochs=EPOCHS, **TINY)
    assert (run / "model.keras").stat().st_mtime_ns == before


def test_a_setting_that_was_not_stored_or_is_no_longer_given_is_noticed(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(pc_lnl.InputError, match="k was 12, now 20"):
        pc_lnl.train("shapes", copy, epochs=EPOCHS, **{k: x for k, x in TINY.items() if k != "k"})
    with pytest.raises(pc_lnl.InputError, match="model was fast, now dgcnn"):
        pc_lnl.train("shapes", copy, model="dgcnn")
    stored = json.loads((copy / "run.json").read_text())
    del stored["settings"]["mirror"]
    (copy / "run.json").write_text(json.dumps(stored))
    with pytest.raises(pc_lnl.InputError, match="mirror was absent, now True"):
        pc_lnl.train("shapes", copy, epochs=EPOCHS, mirror=True, **TINY)


@pytest.mark.parametrize(
    ("built", "cause"),
    [
        ({"num_blocks": 1}, "only one of the two networks has block_2/"),
        ({"width": 0.2}, r"its block_1/kernel is \(6, 12\), not \(6, 6\)"),
    ],
)
def test_init_names_the_weight_that_it_cannot_place(built, cause, tmp_path):
    options = {"num_blocks": 2, "width": 0.1}
    pc_lnl.Classifier(pc_lnl.build_model("dgcnn", 2, **options | built), "ab").save(tmp_path)
    network = pc_lnl.build_model("dgcnn", 2, **options)
    with pytest.raises(pc_lnl.InputError, match=cause):
        take_backbone(network, Card("ab", Preparation()), str(tmp_path))


@pytest.mark.slow
def test_a_diverging_run_leaves_no_model(tmp_path):
    with pytest.raises(pc_lnl.InputError, match="lower --learning-rate"):
        pc_lnl.train("shapes", tmp_path, epochs=2, learning_rate=100, weight_decay=10, **SMALLEST)
    assert not (tmp_path / "model.keras").exists()


def test_fine_tuning_keeps_the_backbone_and_what_it_has_seen(run, classifier, tmp_path):
    data = write_folder(tmp_path / "data", [f"{c}/{i}.npy" for c in "ab" for i in range(5)])
    with pytest.raises(pc_lnl.InputError, match=r"was trained with width 0\.5, not 1"):
        pc_lnl.train(data, tmp_path / "run", init=run, width=1)
    still = {"epochs": 1, "learning_rate": 1e-8, "optimizer": "sgd"}
    tuned = pc_lnl.train(data, tmp_path / "run", init=run, hold_out=["a/0.npy", "a/1.npy"], **still)
    assert (tuned.class_names, tuned.card.network) == (["a", "b"], classifier.card.network)
    assert tuned.card.seen.signatures > classifier.card.seen.signatures
    before, after = (c.model.get_layer("backbone").trainable_weights for c in (classifier, tuned))
    for a, b in zip(before, after, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)
    splits = json.loads((tmp_path / "run" / "splits.json").read_text())
    assert splits["validation"] == ["a/0.npy", "a/1.npy"]


def test_new_attributes_leave_a_backbones_features_as_they_were(run, classifier):
    config = configure({"init": run, "attributes": ["intensity"], "real_size": True})
    network = Classification(config, num_classes=2).build_network()
    take_backbone(network, Card(["a", "b"], config.preparation), str(run))
    clouds = np.random.default_rng(0).normal(size=(2, 256, 5))
    before = classifier.model.get_layer("backbone")(clouds[..., :3])["descriptor"]
    np.testing.assert_allclose(
        network.get_layer("backbone")(clouds)["descriptor"], before, atol=1e-4
    )


def test_epochs_depend_on_their_number_alone_and_draw_new_points():
    records = open_data("shapes")
    rows = records.rows("test")[::10]

    config = configure({"num_points": 64, "batch_size": 12, "seed": 3})

    def epochs(numbers):
        batches = Objects(records, rows, config).numbered(numbers)
        return list(batches.as_numpy_iterator())

    (first, first_labels), (second, second_labels) = epochs(range(2))
    np.testing.assert_array_equal(epochs(range(1, 2))[0][0], second)
    assert sorted(first_labels) == sorted(records.labels[rows]) == sorted(second_labels)
    assert first_labels.tolist() != second_labels.tolist()
    assert not np.allclose(np.sort(first, axis=None), np.sort(second, axis=None))


def test_a_users_data_set_is_shuffled_anew_and_tests_every_cloud_once():
    data = pc_lnl.load_dataset("shapes", batch_size=50, num_points=32)
    first, second = ([labels.numpy().tolist() for _, labels in data.train] for _ in range(2))
    assert len(data.train) == len(first) == 6
    assert first != second
    assert np.bincount(np.concatenate([labels for _, labels in data.test])).tolist() == [20] * 6


@pytest.mark.slow
def test_cross_validation_with_attributes_and_real_size(tmp_path):
    """The classes differ only in size, or only in intensity."""
    kinds = {"small": (1, 100), "large": (20, 100), "bright": (1, 900)}
    for i in range(90):
        name = list(kinds)[i % 3]
        folder = tmp_path / "data" / f"fold{i % 2}" / name
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(
            folder / f"{i}.npz", points=blob(i) * kinds[name][0], intensity=[kinds[name][1]] * 50
        )
    options = {"attributes": ["intensity"], "real_size": True, "balance": True, "epochs": 25}
    results = pc_lnl.cross_validate(tmp_path / "data", tmp_path / "out", **options, **SMALLEST)
    assert [(name, s.count, s.oa > 0.9) for name, s in results.items()] == [
        ("fold0", 45, True),
        ("fold1", 45, True),
    ]
    splits = json.loads((tmp_path / "out" / "fold0" / "splits.json").read_text())
    assert all(name.startswith("fold1/") for name in splits["train"] + splits["validation"])
    with pytest.raises(pc_lnl.InputError, match="has no intensity"):
        pc_lnl.load(tmp_path / "out" / "fold0").predict([blob(0)])


def test_random_folds_cover_the_data_but_never_a_given_test_split(tmp_path):
    unsplit = open_data(write_folder(tmp_path, [f"{c}/{i}.npy" for c in "ab" for i in range(9)]))
    for records, covered in ((unsplit, "all"), (open_data("shapes"), "train")):
        folds = list(cross_validation._folds(records, 3, seed=0, begun={}).values())
        assert sorted(np.concatenate(folds)) == records.rows(covered).tolist()
        again = cross_validation._folds(records, 3, seed=1, begun={"fold1": folds[0]})
        assert sorted(np.concatenate(list(again.values()))) == records.rows(covered).tolist()
        assert again["fold1"] is folds[0]
        partition = Partition.of(records, Recipe(), folds[0])
        assert {*partition.train, *partition.validation} == {*folds[1], *folds[2]}


@pytest.mark.slow
def test_a_short_run_saves_a_good_model_and_validates_sanely(tmp_path):
    for name, seed in itertools.product(("cone", "sphere", "torus"), range(44)):
        folder = tmp_path / "data" / ("train" if seed < 24 else "test") / name
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{seed}.npy", sample_solid(name, seed).points)
    model = pc_lnl.train(tmp_path / "data", tmp_path / "run", epochs=8)
    assert pc_lnl.evaluate(model, tmp_path / "data").oa >= 0.9
    assert max(epoch["val_loss"] for epoch in RunFolder(tmp_path / "run").history()) < 3


def test_measured_statistics_are_those_of_the_batches():
    network = keras.Sequential([keras.Input((None, 2)), pc_lnl.layers.BatchNorm()])
    clouds = np.random.default_rng(0).normal([5, -3], [0.01, 40], (4, 50, 2)).astype("float32")
    StatisticsMeter([network]).measure([(clouds, None)] * 3, seed=0, count=3)
    expected = [clouds.mean(axis=(0, 1)), clouds.var(axis=(0, 1))]
    np.testing.assert_allclose(network.get_weights()[2:], expected, rtol=1e-3)


@pytest.mark.slow
def test_folds_never_score_what_init_has_seen(tmp_path):
    data = write_folder(tmp_path / "data", [f"{c}/{i}.npy" for c in "ab" for i in range(6)])
    records, options = open_data(data), dict(SMALLEST)
    settings = Preparation(num_points=options.pop("num_points"))
    for name, rows in (("some", [0, 1, 7]), ("all", range(12))):
        card = Card("ab", settings, seen=Seen.of(records, rows))
        pc_lnl.Classifier.from_card(pc_lnl.build_model(num_classes=2, **options), card).save(
            tmp_path / name
        )
    with pytest.raises(pc_lnl.InputError, match="trained on every cloud of fold0"):
        pc_lnl.cross_validate(data, tmp_path / "x", 2, init=tmp_path / "all", **options)
    results = pc_lnl.cross_validate(
        data, tmp_path / "x", 2, init=tmp_path / "some", epochs=1, **options
    )
    assert sum(scores.count for scores in results.values()) == 9


@pytest.mark.slow
def test_accurate_learns_the_shapes_and_takes_new_attributes(tmp_path):
    options = TINY | {"model": "accurate", "num_blocks": 3, "width": 0.25}
    trained = pc_lnl.train("shapes", tmp_path, epochs=25, **options)
    assert pc_lnl.evaluate(tmp_path, "shapes").oa > 0.9
    config = configure({"init": tmp_path, "attributes": ["intensity"]})
    network = Classification(config, num_classes=2).build_network()
    take_backbone(network, Card(["a", "b"], config.preparation), str(tmp_path))
    clouds = np.random.default_rng(0).normal(size=(2, 256, 4))
    before = trained.model.get_layer("backbone")(clouds[..., :3])["descriptor"]
    np.testing.assert_allclose(
        network.get_layer("backbone")(clouds)["descriptor"], before, atol=1e-4
    )
