import dataclasses
import importlib.util
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import keras
import numpy as np
import onnx
import onnxruntime
import pytest

import pc_lnl
from pc_lnl.config import Scales
from pc_lnl.exporters import checking
from tests import plain
from tests.helpers import ROOT, blob, disguises, python
from tfrecords_tools.datasets.solids import SOLIDS, sample_solid
from tfrecords_tools.readers.scenes import read_scene

pytestmark = pytest.mark.slow

CLOUDS = [sample_solid(name, seed=500).points for name in SOLIDS]
SURVEY = np.array([5e5, 4.5e6, 300])


@pytest.fixture(scope="module")
def file(classifier, tmp_path_factory):
    return pc_lnl.export(classifier, tmp_path_factory.mktemp("my [shapes]") / "model.onnx")


@pytest.fixture(scope="module")
def session(file):
    return onnxruntime.InferenceSession(file)


def answers(session, points):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {"points": points}), strict=True))


def own_network(layer=None):
    """One of stock Keras layers."""
    stack = [
        keras.layers.Conv1D(8, 1, activation="relu"),
        layer or keras.layers.BatchNormalization(),
        keras.layers.GlobalMaxPooling1D(),
        keras.layers.Dense(2, activation="softmax"),
    ]
    network = keras.Sequential([keras.Input((None, 3)), *stack])
    return pc_lnl.Classifier(network, ["椅子", "café"], pc_lnl.Preparation(num_points=32))


@pytest.mark.parametrize(("batch", "points"), [(8, 10), (8, 1024), (1, 200_000)])
def test_every_output_is_the_classifiers_at_a_survey_origin(batch, points, classifier, session):
    clouds = np.stack([blob(i, points) for i in range(batch)]) + SURVEY
    expected, actual = classifier.predict(clouds), answers(session, clouds)
    np.testing.assert_allclose(actual["probabilities"], expected, atol=1e-4)
    np.testing.assert_allclose(actual["top_probabilities"], -np.sort(-expected)[:, :5], atol=1e-4)
    names = np.array(classifier.class_names)[np.argsort(-expected)[:, :5]]
    assert actual["top_labels"].tolist() == names.tolist()
    novelty = classifier.novelty(clouds)
    np.testing.assert_allclose(actual["novelty"], novelty, rtol=1e-3, atol=1e-3)
    assert actual["label"].tolist() == np.where(novelty > 1, "unknown", names[:, 0]).tolist()
    np.testing.assert_allclose(actual["descriptor"], classifier.describe(clouds), atol=1e-4)


def test_gaps_repeats_and_strays_take_the_same_way_as_in_tensorflow(classifier, session):
    torus = CLOUDS[5]
    wire = np.linspace(0, 1, 30)[:, None] * [5, 0, 0]
    for cloud in (
        *disguises(torus).values(),
        np.vstack([torus, [[40, 0, 0], [0, -1e9, 0]]]),
        np.vstack([torus, wire, [[0, 0, 30]]]),
        np.repeat(blob(0, 20), 5000, axis=0),
    ):
        actual = answers(session, cloud[None])["probabilities"]
        np.testing.assert_allclose(actual, classifier.predict(cloud), atol=1e-4)


@pytest.mark.parametrize(
    ("cause", "points"),
    [
        ("no usable points", np.full((1, 5, 3), np.nan)),
        ("no usable points", np.ones((2, 5, 3))),
        ("no usable points", np.zeros((1, 0, 3))),
        ("1 to 1,024 clouds", np.zeros((0, 5, 3))),
        ("1 to 1,024 clouds", np.zeros((1025, 2, 3))),
        ("invalid dimensions for input: points", np.ones((1, 5, 4))),
    ],
)
def test_the_graph_refuses_a_bad_request(cause, points, session):
    with pytest.raises(Exception, match=cause):
        answers(session, points)


def test_the_file_is_standard_onnx(file):
    model = onnx.load(file)
    onnx.checker.check_model(model)
    assert [(x.domain, x.version) for x in model.opset_import] == [("", 18)]


def test_predict_imports_no_tensorflow_and_a_bad_file_costs_only_its_own_answer(file, tmp_path):
    np.savetxt(tmp_path / "ring.xyz", CLOUDS[5])
    np.savetxt(tmp_path / "dot.xyz", np.ones((9, 3)))
    (tmp_path / "flat.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 1\n3 0 1 2\n")
    program = (
        "import sys, pc_lnl.cli; status = pc_lnl.cli.main(sys.argv[1:]);"
        "print(status, {'tensorflow', 'keras', 'onnx'} & {*sys.modules}, file=sys.stderr)"
    )
    result = python("-c", program, "predict", tmp_path, "--model", file, "--format", "json")
    labels = {Path(x["file"]).name: x["label"] for x in json.loads(result.stdout)}
    assert labels.keys() == {"flat.off", "ring.xyz"} and labels["ring.xyz"] == "torus"
    assert "dot.xyz" in result.stderr and result.stderr.endswith("1 set()\n")


def test_evaluate_scores_the_file_as_the_keras_model(file, classifier):
    actual, expected = (pc_lnl.evaluate(x, "shapes", "all") for x in (file, classifier))
    np.testing.assert_array_equal(actual.confusion, expected.confusion)
    assert actual.seen == expected.seen > 0


def manual_example(language, file, folder):
    """The manual's program, beside the files that it reads."""
    page = (ROOT / "docs" / "onnx.md").read_text("utf-8")
    shutil.copy(file, folder / "model.onnx")
    np.savetxt(folder / "chair.xyz", CLOUDS[5] + SURVEY)
    return re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1]


def test_the_manuals_python_runs(file, tmp_path):
    assert python("-c", manual_example("python", file, tmp_path), cwd=tmp_path).stdout == "torus\n"


@pytest.mark.parametrize("package", ["onnxruntime-node", "onnxruntime-web"])
@pytest.mark.skipif(
    "PC_LNL_NODE_MODULES" not in os.environ, reason="no node_modules with ONNX Runtime is named"
)
def test_the_manuals_javascript_runs(package, file, tmp_path):
    (tmp_path / "node_modules").symlink_to(os.environ["PC_LNL_NODE_MODULES"])
    program = manual_example("js", file, tmp_path).replace("onnxruntime-node", package)
    (tmp_path / "classify.mjs").write_text(program)
    assert subprocess.check_output(["node", "classify.mjs"], cwd=tmp_path, text=True) == "torus\n"


def test_the_shipped_model_agrees_on_modelnet40(shared_data, tmp_path, cli):
    cli("export", "modelnet40", "--format", "onnx", "--out", tmp_path / "shipped.onnx")
    with h5py.File(shared_data / "modelnet40" / "test.h5") as stored:
        clouds = stored["data"][::20].astype(float)
    actual = pc_lnl.load_any(tmp_path / "shipped.onnx").predict(clouds)
    expected = pc_lnl.load("modelnet40").predict(clouds)
    assert np.median(np.abs(actual - expected).max(axis=1)) < 1e-5
    second, best = np.sort(expected)[:, -2:].T
    assert ((actual.argmax(axis=1) == expected.argmax(axis=1)) | (best - second < 0.01)).all()


@pytest.mark.parametrize("name", ["accurate", "paper", "dgcnn"])
def test_other_networks_export_with_attributes_and_refuse_another_unit(name, tmp_path):
    attributes = ("normals", "colour", "intensity")
    settings = pc_lnl.Preparation(up="y", num_points=64, attributes=attributes, real_size=True)
    network = pc_lnl.build_model(name, 3, 11, normals=True, k=4, num_blocks=3, width=0.1)
    card = pc_lnl.Classifier(network, "abc", settings).card
    card = dataclasses.replace(card, scales=Scales(ranges={"size": [1, 3]}))
    classifier = pc_lnl.Classifier.from_card(plain.scramble(network), card)
    exported = pc_lnl.load_any(pc_lnl.export(classifier, tmp_path / "model.onnx"))
    clouds = [np.c_[blob(0, n), blob(1, n), 50 * abs(blob(2, n)), range(n)] for n in (20, 5000)]
    clouds[0][3, 4] = np.nan
    np.testing.assert_allclose(exported.predict(clouds), classifier.predict(clouds), atol=1e-4)
    with pytest.raises(pc_lnl.InputError, match=r"cloud 1: its size is far above .* another unit"):
        exported.predict([clouds[1], clouds[1] * 1000])


def test_a_network_of_stock_layers_exports_and_a_failed_export_keeps_the_file(
    tmp_path, monkeypatch
):
    classifier, file = own_network(), tmp_path / "own.onnx"
    actual = answers(onnxruntime.InferenceSession(pc_lnl.export(classifier, file)), blob(0)[None])
    expected = classifier.predict(blob(0))
    np.testing.assert_allclose(actual["probabilities"], expected, atol=1e-5)
    assert actual["label"].tolist() == [classifier.class_names[expected.argmax()]]
    before = file.read_bytes()
    with pytest.raises(pc_lnl.InputError, match="uses Erfinv, which ONNX lacks"):
        pc_lnl.export(own_network(keras.layers.Lambda(keras.ops.erfinv)), file)
    monkeypatch.setattr(checking, "TOLERANCE", -1)
    with pytest.raises(pc_lnl.InputError, match="not published"):
        pc_lnl.export(own_network(), file)
    assert file.read_bytes() == before and list(tmp_path.iterdir()) == [file]


def test_mistakes_get_one_line(file, cli, tmp_path, monkeypatch):
    np.savetxt(cloud := tmp_path / "ring.xyz", CLOUDS[5])
    (tmp_path / "cut.onnx").write_bytes(file.read_bytes()[:5000])
    foreign = onnx.load(file)
    del foreign.metadata_props[:]
    onnx.save(foreign, tmp_path / "foreign.onnx")

    def refusal(*arguments):
        (line,) = cli(*arguments, status=1).err.splitlines()
        return line

    for name, cause in (("no", "No such file"), ("cut", "not a readable"), ("foreign", "no class")):
        assert cause in refusal("predict", cloud, "--model", tmp_path / f"{name}.onnx")
    assert "ends in .onnx" in refusal("export", "modelnet40", "--format", "onnx", "--out", tmp_path)
    assert "exported from" in refusal("export", file, "--out", tmp_path / "served")
    assert "pc-lnl predict" in refusal("segment", cloud, "--model", file, "--out", tmp_path / "out")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert '".[onnx]"' in refusal("predict", cloud, "--model", file)
    assert "tf2onnx" in refusal("export", "modelnet40", "--out", tmp_path / "new.onnx")


def test_a_segmenter_agrees_on_whole_scenes_and_in_windows(segmenter, towns, tmp_path):
    settings = dataclasses.replace(segmenter.preparation, up="y")
    card = dataclasses.replace(segmenter.card, preparation=settings)
    model = pc_lnl.Segmenter.from_card(segmenter.model, card)
    file = pc_lnl.export(model, tmp_path / "scenes.onnx")
    scene = read_scene(towns / "test" / "town_4.laz", attributes=["returns"])
    scan = np.c_[scene.points[:, [0, 2, 1]] * [1, 1, -1], scene.attributes["returns"]]
    expected, session = model.predict(scan), onnxruntime.InferenceSession(file)
    actual = answers(session, np.insert(scan, 0, np.nan, axis=0)[None])
    np.testing.assert_allclose(actual["probabilities"][0, 1:], expected, atol=1e-4)
    assert np.mean(actual["codes"][0, 1:] == np.array([2, 5, 6])[expected.argmax(axis=1)]) > 0.999
    bare = answers(session, scan[None, :, :3])["probabilities"][0]
    np.testing.assert_allclose(bare, model.predict(scan[:, :3]), atol=1e-4)
    with pytest.raises(Exception, match=r"\(scenes, points, 3 or 5\)"):
        answers(session, scan[None, :, :4])
    exported = pc_lnl.load_any(file)
    exported.window_points = model.window_points = len(scan) * 3 // 4
    np.testing.assert_allclose(exported.predict(scan), model.predict(scan), atol=1e-4)
