import h5py
import laspy
import numpy as np
import pyproj
import pytest
from scipy.spatial.transform import Rotation

import pc_lnl
from pc_lnl.cli import main
from pc_lnl.models.shipped import DEFAULT_CLASSIFIER, SHIPPED
from pc_lnl.training.defaults import configure
from tfrecords_tools.datasets.town import write_town


@pytest.fixture(scope="module")
def shipped():
    return pc_lnl.load("modelnet40")


def test_it_is_small_calibrated_and_the_default_network(shipped):
    assert sum(file.stat().st_size for file in SHIPPED[DEFAULT_CLASSIFIER].iterdir()) < 10**7
    assert len(shipped.class_names) == 40 and shipped.card.temperature < 1
    fresh = pc_lnl.build_model(pose="squared")
    fresh.set_weights(shipped.model.get_weights())
    clouds = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 1024, 3))
    np.testing.assert_array_equal(fresh(clouds), shipped.model(clouds))


def test_fine_tuning_leaves_the_pose_to_the_new_data():
    assert configure({"init": "modelnet40"}).network.pose is None


def test_predict_needs_no_model_whatever_is_in_the_folder(
    shared_data, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "modelnet40").mkdir()
    (tmp_path / "modelnet40" / "model.keras").touch()
    assert main(["predict", str(shared_data / "formats" / "modelnet10_chair_0890.off")]) == 0
    assert ".off  chair" in capsys.readouterr().out


@pytest.mark.slow
def test_it_knows_test_shapes_at_any_heading(shipped, shared_data):
    with h5py.File(shared_data / "modelnet40" / "test.h5") as file:
        clouds, labels = file["data"][::8], file["label"][::8, 0]
    names = np.array((shared_data / "modelnet40" / "shape_names.txt").read_text().split())
    turned = [Rotation.from_euler("z", i).apply(cloud) for i, cloud in enumerate(clouds)]
    for version in (clouds, turned):
        answers = np.array(shipped.class_names)[shipped.predict(version).argmax(axis=1)]
        assert np.mean(answers == names[labels]) > 0.85


@pytest.mark.slow
def test_the_tumbled_model_names_a_chair_any_way_up(shared_data):
    model = pc_lnl.load("modelnet40-tumbled")
    chair = model.open(shared_data / "formats" / "modelnet10_chair_0890.off").points
    answers = model.predict([Rotation.random(rng=seed).apply(chair) for seed in range(4)])
    assert {model.class_names[i] for i in answers.argmax(axis=1)} == {"chair"}


def test_it_refuses_a_swarm_and_a_plain_but_no_chair(shipped, shared_data):
    random = np.random.default_rng(5)
    swarm, plain = random.normal(size=(3000, 3)), random.random((3000, 3)) * [9, 9, 0.05]
    chair = shared_data / "formats" / "modelnet10_chair_0890.off"
    assert (shipped.novelty([swarm, plain, chair]) > 1).tolist() == [True, True, False]


def test_all_the_shipped_models_fit_25_megabytes():
    files = [file for folder in SHIPPED.values() for file in folder.iterdir()]
    assert sum(file.stat().st_size for file in files) < 25e6


@pytest.mark.slow
def test_aerial_is_the_default_network_and_labels_a_town_in_metres_or_feet(tmp_path):
    aerial, scan = pc_lnl.load("aerial"), laspy.read(write_town(tmp_path / "m.laz", 3, density=6))
    fresh = pc_lnl.build_model("pyramid", 4, channels=5)
    fresh.set_weights(aerial.model.get_weights())
    cloud = np.random.default_rng(0).uniform(0, 9, (1, 500, 5))
    np.testing.assert_allclose(fresh(cloud), aerial.model(cloud), atol=1e-4)
    truth, metres = np.array(scan.classification), aerial.label(tmp_path / "m.laz").codes
    assert np.mean(metres == truth) > 0.93
    feet = scan.xyz * 3937 / 1200
    scan.header.add_crs(pyproj.CRS.from_epsg(2263))
    scan.change_scaling(offsets=[0, 0, 0], scales=[0.01] * 3)
    scan.x, scan.y, scan.z = (feet - feet.min(axis=0)).T
    scan.write(tmp_path / "feet.laz")
    assert np.mean(aerial.label(tmp_path / "feet.laz").codes == metres) > 0.99


@pytest.mark.slow
def test_aerial_holds_on_the_dutch_tile(shared_data, tmp_path):
    (tmp_path / "dutch.toml").write_text("ground = 2\nbuilding = 6\nrest = [1, 5]")
    tile = shared_data / "scenes" / "aerial-netherlands" / "delft_2.laz"
    assert pc_lnl.evaluate("aerial", tile, classes=tmp_path / "dutch.toml").miou > 0.85
