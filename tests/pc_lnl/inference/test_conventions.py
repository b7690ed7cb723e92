"""A file's own up axis, columns and depths win over a model's, and wrong scales are refused."""

import keras
import laspy
import numpy as np
import pytest
import trimesh

import pc_lnl
from pc_lnl.exporters import objects
from pc_lnl.exporters.saved_model import write_saved_model
from pc_lnl.inference.files import predict_files
from pc_lnl.training.defaults import configure, open_training_data
from tests.helpers import blob
from tests.pc_lnl.serving.stand_in import SessionModel, serving
from tfrecords_tools import read_cloud

UPRIGHT = blob(0, 64)
Y_UP = UPRIGHT[:, [0, 2, 1]] * [1, 1, -1]


def network(channels=3, classes=2):
    """Its answer changes with every channel, and with any rotation."""
    stack = [keras.layers.GlobalMaxPooling1D(), keras.layers.Dense(classes)]
    return keras.Sequential([keras.Input((None, channels)), *stack])


def wrapped(model, **preparation):
    return pc_lnl.Classifier(model, "ab", pc_lnl.Preparation(num_points=64, **preparation))


def trained_on(folder, write, **preparation):
    """A model with the card of ten files that `write(path, points)` saves."""
    for i in range(10):
        (folder / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        write(folder / "ab"[i % 2] / str(i), blob(i + 1, 64))
    data = pc_lnl.load_dataset(folder, num_points=64, **preparation)
    return data.classifier(network(data.preparation.channels))


def save_glb(path, points):
    trimesh.PointCloud(points).export(path := path.with_suffix(".glb"))
    return path


def save_ply(path, points, kind, **columns):
    names = {"u1": "uchar", "u2": "ushort", "f4": "float"}
    fields = [(axis, "<f8") for axis in "xyz"] + [(name, "<" + kind) for name in columns]
    rows = np.rec.fromarrays([*points.T, *(x + 0 * points[:, 0] for x in columns.values())], fields)
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
    lines += [f"property double {axis}" for axis in "xyz"]
    lines += [f"property {names[kind]} {name}" for name in columns] + ["end_header", ""]
    path.with_suffix(".ply").write_bytes("\n".join(lines).encode() + rows.tobytes())
    return path.with_suffix(".ply")


def assert_all_alike(rows, atol=2e-3):
    np.testing.assert_allclose(rows, np.broadcast_to(rows[0], np.shape(rows)), atol=atol)


def test_gltf_is_y_up_whatever_the_model_unless_the_call_says(tmp_path):
    model = network()
    expected = wrapped(model).predict(UPRIGHT)
    right, lying = save_glb(tmp_path / "right", Y_UP), save_glb(tmp_path / "lying", UPRIGHT)
    for classifier in (wrapped(model), wrapped(model, up="y"), wrapped(model, up="-x")):
        by_format = classifier.predict([right, read_cloud(right)])
        by_call = classifier.predict([lying, read_cloud(lying), UPRIGHT], up="z")
        assert_all_alike([*expected, *by_format, *by_call])
    assert np.abs(wrapped(model).predict(lying) - expected).max() > 0.01


def test_a_model_whose_gltf_files_were_z_up_reads_new_ones_so(tmp_path):
    trained_on(tmp_path / "data", save_glb, up="z").save(tmp_path / "model")
    model = pc_lnl.load(tmp_path / "model")
    assert_all_alike(model.predict([UPRIGHT, save_glb(tmp_path / "new", UPRIGHT)]))
    assert pc_lnl.evaluate(model, tmp_path / "data", "all").seen == 8


def test_a_header_wins_over_stored_columns(tmp_path):
    np.savetxt(tmp_path / "raw.txt", np.c_[blob(1, 64), UPRIGHT])
    table = np.c_[UPRIGHT, blob(1, 64)]
    np.savetxt(tmp_path / "clean.txt", table, header="x y z a b c", comments="")
    model = wrapped(network(), columns="4,5,6")
    assert_all_alike(model.predict([UPRIGHT, tmp_path / "raw.txt", tmp_path / "clean.txt"]))


def test_init_keeps_the_first_models_up_axis_and_columns(tmp_path):
    def save(path, points):
        np.savetxt(path.with_suffix(".txt"), np.c_[np.arange(64), points])

    trained_on(tmp_path / "data", save, up="y", columns="2,3,4").save(tmp_path / "first")
    for given, up in (({}, "y"), ({"up": "x"}, "x")):
        config = configure({"init": tmp_path / "first", **given})
        records = open_training_data(tmp_path / "data", config, False, tmp_path / "run")
        assert (records.up, records.columns) == (up, "2,3,4")


def test_intensity_follows_its_declared_depth_and_is_otherwise_held_to_the_range(tmp_path):
    model = trained_on(
        tmp_path / "data",
        lambda path, points: save_ply(path, points, "u1", intensity=5 + int(path.name)),
        attributes=["intensity"],
    )
    narrow = save_ply(tmp_path / "narrow", UPRIGHT, "u1", intensity=2)
    wide = save_ply(tmp_path / "wide", UPRIGHT, "u2", intensity=2 * 257)
    assert_all_alike(model.predict([np.c_[UPRIGHT, [2] * 64], narrow, wide]))
    silent = save_ply(tmp_path / "silent", UPRIGHT, "f4", intensity=2 * 257)
    answers, problems = predict_files(model, [str(silent), str(narrow)], 1, 0)
    assert [answer.file for answer in answers] == [str(narrow)]
    assert len(problems) == 1 and "silent.ply: its intensity is far above" in problems[0]
    with pytest.raises(pc_lnl.InputError, match=r"cloud 0: its intensity is far below.*bit depth"):
        model.predict(np.c_[UPRIGHT, [2 / 255] * 64])


def test_dark_16_bit_colour_stays_dark(tmp_path):
    las = laspy.create(point_format=2)
    las.header.scales = [1e-6] * 3
    las.x, las.y, las.z = UPRIGHT.T
    las.red = las.green = las.blue = [200] * 64
    las.write(tmp_path / "dark.las")
    ply = save_ply(tmp_path / "dark", UPRIGHT, "u2", red=200, green=200, blue=200)
    fractions = np.c_[UPRIGHT, np.full((64, 3), 200 / 65535)]
    model = wrapped(network(6), attributes=["colour"])
    assert_all_alike(model.predict([fractions, tmp_path / "dark.las", ply]))

    def save(path, points):
        np.savez(path, points=points, colors=np.full((64, 3), 150.0 * 2 ** int(path.name) % 65535))

    model = trained_on(tmp_path / "data", save, attributes=["colour"])
    assert_all_alike(model.predict([fractions, np.c_[UPRIGHT, np.full((64, 3), 200)]]))


@pytest.mark.slow
def test_another_unit_is_refused_by_every_interface(tmp_path):
    model = trained_on(tmp_path / "metres", np.save, real_size=True)
    trained_on(tmp_path / "millimetres", lambda path, points: np.save(path, points * 1000))
    cause = "its size is far above .* another unit"
    write_saved_model(*objects.signatures(model), model.card, tmp_path / "export")
    with serving(SessionModel(tmp_path / "export")) as url:
        for predictor in (model, pc_lnl.Client(url)):
            assert_all_alike([*model.predict(UPRIGHT * 2), *predictor.predict(UPRIGHT * 2)])
            with pytest.raises(pc_lnl.InputError, match=f"cloud 1: {cause}"):
                predictor.predict([UPRIGHT, UPRIGHT * 1000])
            with pytest.raises(pc_lnl.InputError, match=cause):
                pc_lnl.evaluate(predictor, tmp_path / "millimetres", "all")
    np.save(tmp_path / "metres" / "a" / "giant.npy", UPRIGHT * 20)
    assert pc_lnl.evaluate(model, tmp_path / "metres", "all").count == 11


@pytest.mark.parametrize("ending", ["layer", "op", "nested"])
def test_a_model_that_ends_in_softmax_gets_no_second_one(ending, tmp_path):
    logits, points = network(), keras.Input((None, 3))
    model = {
        "layer": keras.Sequential([points, logits, keras.layers.Softmax()]),
        "op": keras.Model(points, keras.ops.softmax(logits(points))),
        "nested": keras.Sequential([points, keras.Sequential([logits, keras.layers.Softmax()])]),
    }[ending]
    wrapped(model).save(tmp_path)
    assert_all_alike(
        [x.predict(UPRIGHT)[0] for x in (wrapped(logits), pc_lnl.load(tmp_path))], 1e-6
    )


def test_saving_never_replaces_a_runs_model(tmp_path):
    for _ in range(2):
        wrapped(network()).save(tmp_path)
    before = (tmp_path / "model.keras").read_bytes()
    (tmp_path / "run.json").touch()
    for place in (tmp_path, tmp_path / "model.keras"):
        with pytest.raises(pc_lnl.InputError, match="is a run folder"):
            wrapped(network()).save(place)
    assert (tmp_path / "model.keras").read_bytes() == before
