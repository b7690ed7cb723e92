import json

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pc_lnl
from pc_lnl.config import Config
from pc_lnl.training.defaults import configure, resolve, usual_start
from pc_lnl.training.partition import Partition
from tests.helpers import SMALLEST, blob, write_folder
from tfrecords_tools import open_data
from tfrecords_tools.datasets.solids import sample_solid
from tfrecords_tools.inspection.facts import inspect


def resolved(folder, **options):
    records, config = open_data(folder), Config.from_options(options)
    return resolve(config, records, Partition.of(records, config.recipe))


def named(**counts):
    return [f"{name}/{i}.npy" for name, count in counts.items() for i in range(count)]


def test_only_a_skewed_set_is_balanced_unless_the_user_decides(tmp_path):
    skewed = write_folder(tmp_path / "skewed", named(a=20, b=5))
    assert resolved(skewed).recipe.balance is True
    assert resolved(skewed, balance=False).recipe.balance is False
    assert resolved(write_folder(tmp_path / "even", named(a=9, b=5))).recipe.balance is False


@pytest.mark.parametrize(
    ("options", "earlier", "init"),
    [
        ({"epochs": 5, "centres": 64, "real_size": True}, {}, "modelnet40"),
        ({"orientation": "any"}, {}, "modelnet40-tumbled"),
        ({"init": "None"}, {}, None),
        ({"init": None}, {}, None),
        ({"model": "fast"}, {}, None),
        ({"width": 0.5}, {}, None),
        ({}, {"init": None}, None),
        ({}, {"init": "modelnet40-tumbled"}, "modelnet40-tumbled"),
    ],
)
def test_a_small_set_starts_from_shipped_weights_unless_the_user_or_the_run_says_otherwise(
    options, earlier, init, tmp_path, caplog
):
    caplog.set_level("INFO", "pc_lnl")
    records, config = (
        open_data(write_folder(tmp_path, named(a=5, b=5))),
        configure(options, earlier),
    )
    start = usual_start(config, records, Partition.of(records, config.recipe))
    recipe = configure(options, earlier | start).recipe
    assert recipe.init == init
    assert recipe.freeze == (options == {"orientation": "any"})
    assert ("for research only" in caplog.text) == bool(init and not earlier)


def test_it_does_not_start_from_weights_that_have_seen_its_test_clouds(shared_data, tmp_path):
    with h5py.File(shared_data / "modelnet40" / "train.h5") as file:
        for name, cloud in zip(named(a=5, b=5), file["data"][:10], strict=True):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            np.save(tmp_path / name, cloud)
    records, config = open_data(tmp_path), configure({})
    assert usual_start(config, records, Partition.of(records, config.recipe)) == {}


@pytest.mark.slow
def test_three_examples_a_class_train_a_head_on_the_unchanged_shipped_backbone(tmp_path):
    kinds = ["cone", "torus"]
    for name in named(**dict.fromkeys(kinds, 3)):
        (file := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(file, sample_solid(file.parent.name, int(file.stem)).points)
    trained = pc_lnl.train(tmp_path / "data", tmp_path / "run", epochs=25, train_on_all=True)
    ours, shipped = (
        pc_lnl.load(x).model.get_layer("backbone") for x in (tmp_path / "run", "modelnet40")
    )
    np.testing.assert_equal(ours.get_weights(), shipped.get_weights())
    assert ours.trainable
    others = [sample_solid(kind, 99).points for kind in kinds]
    assert trained.predict(others).argmax(axis=1).tolist() == [0, 1]
    again = pc_lnl.train(tmp_path / "data", tmp_path / "run", epochs=25, train_on_all=True)
    np.testing.assert_equal(again.model.get_weights(), trained.model.get_weights())


def test_tumbled_objects_are_noticed_and_get_the_principal_pose(tmp_path, caplog):
    for folder in ("upright", "tumbled"):
        for seed, name in enumerate(named(a=20, b=20)):
            heading = Rotation.from_euler("z", seed)
            rotation = Rotation.random(rng=seed) if folder == "tumbled" else heading
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / folder / name, rotation.apply(blob(seed, 500)))
        problems = " ".join(inspect(str(tmp_path / folder)).facts["problems"])
        assert ("--orientation any" in problems) == (folder == "tumbled")
    assert resolved(tmp_path / "tumbled", orientation="any").network.pose == "principal"
    pc_lnl.train(tmp_path / "tumbled", tmp_path / "run", epochs=1, **SMALLEST)
    assert "--orientation any" in caplog.text


@pytest.mark.parametrize("splits", [[""], ["train/", "validation/", "test/"]])
def test_every_cloud_can_be_trained_on(tmp_path, splits):
    records = open_data(write_folder(tmp_path, [s + x for s in splits for x in named(a=12, b=12)]))
    partition = Partition.of(records, Config.from_options({"train_on_all": True}).recipe)
    assert len(partition.train) == 24 * len(splits)
    assert len(partition.validation) == len(partition.test) == 0


@pytest.mark.slow
def test_more_epochs_lengthen_a_finished_run_and_keep_its_model(tmp_path):
    data, run = write_folder(tmp_path / "data", named(a=6, b=6)), tmp_path / "run"
    short = pc_lnl.train(data, run, epochs=2, **SMALLEST).predict(blob(0))
    before = json.loads((run / "history.json").read_text())
    with pytest.raises(pc_lnl.InputError, match="seed was 1, now 2"):
        pc_lnl.train(data, run, epochs=4, seed=2, **SMALLEST)
    assert (run / "model.keras").exists()
    long = pc_lnl.train(data, run, epochs=4, **SMALLEST).predict(blob(0))
    after = json.loads((run / "history.json").read_text())
    assert len(after) == 4 and after[:2] == before and not np.array_equal(long, short)
    np.testing.assert_array_equal(pc_lnl.load(run / "model-2-epochs.keras").predict(blob(0)), short)
    np.testing.assert_array_equal(pc_lnl.load(run).predict(blob(0)), long)
