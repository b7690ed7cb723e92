import csv
import io
import json
import logging

import keras
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pc_lnl
from pc_lnl.inference.fingerprints import principal_poses
from tests.helpers import blob
from tfrecords_tools.datasets.solids import SOLIDS, sample_solid


@pytest.fixture(scope="module")
def shipped():
    return pc_lnl.load("modelnet40")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shapes").mkdir()
    for name in SOLIDS:
        np.save(tmp_path / "shapes" / f"{name}.npy", sample_solid(name, 0).points)
    return tmp_path / "shapes"


def test_descriptors_are_what_the_head_reads(shipped, folder):
    files = sorted(folder.iterdir())[:2]
    descriptors = shipped.describe([files[0], np.load(files[1]) * 1000])
    layers = [shipped.model.get_layer(name) for name in ("head_1", "logits")]
    probabilities = shipped.probabilities(layers[1](layers[0](descriptors)))
    np.testing.assert_allclose(probabilities, shipped.predict(files), atol=1e-3)


def test_a_model_without_a_descriptor_says_so():
    pool = keras.layers.GlobalMaxPooling1D()
    model = pc_lnl.Classifier(keras.Sequential([keras.Input((None, 3)), pool]), list("abc"))
    with pytest.raises(pc_lnl.InputError, match="no descriptors"):
        model.describe(blob(0))


@pytest.mark.parametrize("seed", range(3))
def test_one_pose_of_a_tumbled_cloud_is_the_originals_but_for_its_heading(seed):
    cloud = np.c_[blob(seed) ** 3, blob(9), np.arange(50)]
    rotation = Rotation.random(rng=seed)
    tumbled = np.c_[rotation.apply(cloud[:, :3]) + 1e5, rotation.apply(cloud[:, 3:6]), cloud[:, 6]]
    (expected,) = principal_poses(cloud, normals=True, every=False)
    poses = principal_poses(tumbled, normals=True, every=True)
    assert sum(np.allclose(x[:, [2, 5, 6]], expected[:, [2, 5, 6]]) for x in poses) == 1
    assert all(
        np.linalg.det(x[1:4, :3] - x[0, :3]) * np.linalg.det(cloud[1:4, :3] - cloud[0, :3]) > 0
        for x in poses
    )


@pytest.mark.parametrize("orientation", ["upright", "any"])
def test_a_thinned_copy_finds_its_original(shipped, folder, orientation):
    index = pc_lnl.ShapeIndex(folder, shipped, orientation)
    for seed, file in enumerate(index.files):
        rotation = (
            Rotation.random(rng=seed) if orientation == "any" else Rotation.from_euler("z", seed)
        )
        matches = index.query(rotation.apply(np.load(file)[::2]) * 40 + 7, top=99)
        assert matches[0].file == file and len(matches) == len(SOLIDS)
        assert 1 >= matches[0].similarity > matches[1].similarity >= matches[-1].similarity


def test_only_new_and_changed_files_are_described_again(shipped, folder, caplog):
    caplog.set_level(logging.INFO, "pc_lnl")
    first = pc_lnl.ShapeIndex(folder, shipped)
    np.save(first.files[0], blob(0))
    (folder / "torus.npy").unlink()
    second, third = (pc_lnl.ShapeIndex(folder, shipped) for _ in range(2))
    assert [x for x in caplog.messages if "describing" in x] == [
        "describing 6 shapes",
        "describing 1 shapes",
    ]
    assert len(second.files) == 5 and third.query(blob(0))[0].similarity == pytest.approx(
        1, abs=1e-4
    )


@pytest.mark.slow
def test_the_command_answers_for_good_files_and_draws_them(cli, folder, tmp_path):
    (folder / "empty.xyz").touch()
    command = "similar", folder / "cone.npy", "--in", folder, "--top", 2, "--format"
    result = cli(*command, "json", "--picture", tmp_path / "matches.png", status=1)
    ((file, matches),) = (entry.values() for entry in json.loads(result.out))
    assert file == matches[0]["file"] and [*matches[1]] == ["file", "similarity"]
    assert "empty.xyz: is empty" in result.err and (tmp_path / "matches.png").exists()
    (folder / "empty.xyz").unlink()
    rows = list(csv.DictReader(io.StringIO(cli(*command, "csv").out)))
    assert [row["match"] for row in rows] == [match["file"] for match in matches]
