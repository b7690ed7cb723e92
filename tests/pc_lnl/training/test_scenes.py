import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import pdist
from sklearn.metrics import jaccard_score

import pc_lnl
from pc_lnl import InputError
from pc_lnl.config import Config, ScenePreparation
from pc_lnl.distribute.cluster import Cluster
from pc_lnl.tasks.objectives import MeanIoU, OverallAccuracy, SmoothedCrossentropy
from pc_lnl.training.callbacks import StopAfter
from pc_lnl.training.cell_size import choose_cell_size
from pc_lnl.training.entry import train_on
from pc_lnl.training.partition import Partition
from pc_lnl.training.window_changes import paste, without_top
from pc_lnl.training.windows import Windows
from tests.helpers import TINY_SCENES, flags, python
from tfrecords_tools import open_data, read_scene
from tfrecords_tools.datasets.town import town

SMALLEST = TINY_SCENES | {"num_points": 128, "width": 0.1, "batch_size": 50}


def test_the_loss_and_the_metrics_leave_out_unlabelled_points():
    random = np.random.default_rng(0)
    labels, logits = random.integers(-1, 3, (2, 50)), np.float32(random.normal(size=(2, 50, 4)))
    known, guesses = labels >= 0, logits.argmax(axis=-1)
    iou = jaccard_score(labels[known], guesses[known], labels=range(3), average="macro")
    assert float(MeanIoU(4)(labels, logits)) == pytest.approx(iou)
    assert float(OverallAccuracy(4)(labels, logits)) == pytest.approx(
        np.mean((labels == guesses)[known])
    )
    weights = np.array([1.0, 2, 3, 4])
    own = np.take_along_axis(logits, labels[..., None], -1)[..., 0]
    each = (np.logaddexp.reduce(logits, axis=-1) - own) * weights[labels] * known
    loss = SmoothedCrossentropy(0, weights.tolist())(labels, logits)
    assert float(loss) == pytest.approx(each.mean(), rel=1e-5)


@pytest.mark.parametrize("share", [1.0, 0.25])
def test_a_window_is_a_round_patch_of_one_scene_without_repeats(share):
    random = np.random.default_rng(0)
    scenes = [
        (random.uniform(0, [200, 200, 1], (count, 3)), np.full(count, i))
        for i, count in enumerate([40_000, 300])
    ]
    windows = Windows(scenes, ScenePreparation(cell_size=1, num_points=1000), 2)
    rows, labels = map(np.asarray, windows.around(25 * 50 + 25, share, [1, 2]))
    assert not labels.any() and len(np.unique(rows, axis=0)) == 1000
    radius = np.linalg.norm(rows[:, :2] - rows[:, :2].mean(axis=0), axis=1).max()
    assert radius == pytest.approx((1000 / share / np.pi) ** 0.5, abs=4)
    rows, labels = map(np.asarray, windows.around(len(windows.counts) - 1, 1.0, [1, 2]))
    assert len(np.unique(rows, axis=0)) == 300 and labels.tolist() == [1] * 300 + [-1] * 700


def test_the_cell_size_follows_the_unit_and_the_density(tmp_path):
    def chosen(scale, density):
        points, _, codes = town(0, 40, density)
        file = tmp_path / f"{scale}-{density}.txt"
        np.savetxt(file, np.c_[points * scale, codes], "%.6f", header="x y z label", comments="")
        records = open_data(file, task="segmentation")
        return choose_cell_size(records, records.rows("all"))

    usual = chosen(1, 12)
    assert 0.3 < usual <= 1 and chosen(1, 0.8) > 1.2 * usual
    assert chosen(0.01, 12) == pytest.approx(usual / 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "segmentation", "model": "fast"}, "fast is no network for segmentation"),
        ({"task": "classification", "model": "pyramid"}, "pyramid is no network"),
        ({"task": "segmentation", "mix": 0.5}, "mix is for objects"),
        ({"task": "segmentation", "centres": 9}, "pyramid has no setting centres"),
        ({"cell_size": 0.5}, "classification has no setting cell_size"),
        ({"attributes": ["returns"]}, "attributes must be one of"),
    ],
)
def test_a_setting_of_the_other_task_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Config.from_options(options)


def test_it_learns_the_towns_and_scores_every_labelled_point(cli, scene_run, segmenter, towns):
    assert segmenter.class_names == ["ground", "tree", "house"]
    assert segmenter.preparation.attributes == ("returns",) and segmenter.card.temperature != 1
    scores = json.loads(cli("evaluate", scene_run, towns, "--json").out)
    file = towns / "test" / "town_4.laz"
    labels = segmenter.classes.labels(read_scene(file).codes)
    guesses = segmenter.predict(file).argmax(axis=1)[labels >= 0]
    expected = jaccard_score(labels[labels >= 0], guesses, average="macro")
    assert scores["miou"] == pytest.approx(expected, abs=0.005) and expected > 0.75
    assert (scores["count"], scores["seen"]) == (len(guesses), 0)
    assert "were used in training" in cli("evaluate", scene_run, towns, "--split", "all").out


def test_other_classes_are_matched_by_name_or_by_code(segmenter, towns, tmp_path):
    (tmp_path / "two.toml").write_text("Ground = 2\nrest = [1, 5, 6]")
    merged = pc_lnl.evaluate(segmenter, towns, classes=tmp_path / "two.toml")
    assert list(merged.per_class) == ["Ground", "rest"] and merged.oa > 0.9
    (tmp_path / "none.toml").write_text("car = 1")
    with pytest.raises(InputError, match="share no name or code"):
        pc_lnl.evaluate(segmenter, towns, classes=tmp_path / "none.toml")


def test_the_report_has_maps_and_curves(scene_run, towns, tmp_path):
    page = pc_lnl.write_report(scene_run, towns, tmp_path / "report.html").read_text()
    assert all(text in page for text in ("mean IoU", "town_4.laz: ", "training curves", "house"))


@pytest.mark.slow
def test_a_resumed_run_ends_as_an_unbroken_one(towns, tmp_path):
    config = Config.from_options(SMALLEST | {"epochs": 2})
    records = open_data(towns, task="segmentation")
    arguments = records, Partition.of(records, config.recipe), config
    assert train_on(*arguments, tmp_path / "a", Cluster.join(), [StopAfter(1)]) is None
    resumed, whole = (train_on(*arguments, tmp_path / name, Cluster.join()) for name in "ab")
    for a, b in zip(resumed.model.get_weights(), whole.model.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_fine_tuning_on_two_replicas_starts_from_the_model(scene_run, segmenter, towns, tmp_path):
    options = {"init": scene_run, "epochs": 1, "batch_size": 100, "num_points": 128, "replicas": 2}
    python("-m", "pc_lnl", "train", towns, "--out", tmp_path, *flags(options))
    tuned = pc_lnl.load(tmp_path)
    assert tuned.preparation.cell_size == segmenter.preparation.cell_size
    old, new = (x.model.get_layer("backbone").trainable_weights for x in (segmenter, tuned))
    assert (
        0 < max(np.abs(a.numpy() - b.numpy()).max() for a, b in zip(old, new, strict=True)) < 0.02
    )


@pytest.mark.slow
def test_a_search_ranks_by_miou(cli, towns, tmp_path):
    options = SMALLEST | {"k": "4,6", "epochs": 1, "method": "grid"}
    trials = json.loads(cli("tune", towns, "--out", tmp_path, "--json", *flags(options)).out)[
        "trials"
    ]
    assert {trial["values"]["k"] for trial in trials} == {4, 6}
    assert trials[0]["val_miou"] >= trials[1]["val_miou"] > 0
    assert 'task = "segmentation"' in (tmp_path / "best.toml").read_text()


@pytest.mark.slow
def test_a_users_own_fit_gives_a_segmenter(towns, tmp_path):
    data = pc_lnl.load_dataset(towns, task="segmentation", num_points=512)
    model = pc_lnl.build_model("pyramid", 3, data.preparation.channels, width=0.25, num_blocks=1)
    model.compile(keras.optimizers.Adam(0.01), data.loss, metrics=data.metrics)
    history = model.fit(
        data.train, validation_data=data.validation, epochs=2, shuffle=False, verbose=0
    )
    assert history.history["val_miou"][-1] > 0.5
    data.segmenter(model).save(tmp_path / "mine.keras")
    assert pc_lnl.evaluate(tmp_path / "mine.keras", towns).miou > 0.5


def test_pasting_stands_another_windows_rare_things_on_this_ground():
    random, settings = np.random.default_rng(0), ScenePreparation(num_points=300)
    ground = np.c_[random.uniform(-9, 9, (300, 2)), np.full(300, 50.0)]
    other, labels = ground - [100, 0, 40], np.zeros(300, np.int32)
    other[:20, 2], labels[:20] = np.arange(11, 31), 1
    windows = [tuple(map(tf.constant, x)) for x in ((ground, 0 * labels), (other, labels))]
    rows, pasted = map(np.asarray, paste(*windows, [1], settings, [1, 2]))
    np.testing.assert_array_equal(rows[:280], ground[:280])
    assert pasted.tolist() == [0] * 280 + [1] * 20 and np.abs(rows[:, :2]).max() < 25
    np.testing.assert_allclose(rows[280:, 2][::-1], np.arange(51, 71))
    np.testing.assert_allclose(pdist(rows[280:][::-1]), pdist(other[:20]))


@pytest.mark.parametrize("seed", range(3))
def test_hiding_the_top_leaves_the_low_points_and_no_label_on_their_repeats(seed):
    rows = np.random.default_rng(seed).uniform(0, 20, (400, 3)) + 100
    changed, labels = map(
        np.asarray, without_top((tf.constant(rows), tf.ones(400, tf.int32)), [seed, 0])
    )
    low = rows[:, 2] <= changed[:, 2].max()
    assert 40 < low.sum() < 280 and np.array_equal(labels, np.where(low, 1, -1))
    np.testing.assert_array_equal(changed[low], rows[low])
    assert len(np.unique(changed, axis=0)) == low.sum()
