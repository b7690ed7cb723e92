import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import config_pb2
from tensorflow_serving.apis import prediction_log_pb2
from tensorflow_serving.config import model_server_config_pb2

import pc_lnl
from pc_lnl.cli import main
from pc_lnl.exporters import checking, saved_model
from pc_lnl.inference.exported import plain_path
from pc_lnl.preparation.objects import prepare
from pc_lnl.serving import client as rest
from pc_lnl.serving.server_files import instructions
from pc_lnl.storage.paths import newest_version, next_version
from tests import plain
from tests.helpers import blob, disguises
from tests.pc_lnl.serving.stand_in import SessionModel, serving
from tfrecords_tools.datasets.solids import SOLIDS, sample_solid
from tfrecords_tools.records.seen import Seen

CLOUDS = [sample_solid(name, seed=500).points for name in SOLIDS]


@pytest.fixture(scope="module")
def version(classifier, tmp_path_factory):
    return pc_lnl.export(classifier, tmp_path_factory.mktemp("exports") / "my $(shapes) [1]")


@pytest.fixture(scope="module")
def served(version):
    with plain_path(version) as folder:
        return SessionModel(folder)


@pytest.fixture(scope="module")
def loaded(version):
    with plain_path(version) as folder:
        return tf.saved_model.load(str(folder))


@pytest.mark.parametrize(("batch", "points"), [(1, 10), (32, 10), (32, 1024), (1, 200_000)])
def test_both_loaders_give_the_classifiers_answers(batch, points, classifier, served, loaded):
    clouds = np.stack([blob(i, points) for i in range(batch)])
    expected, novelty = classifier.predict(clouds), classifier.novelty(clouds)
    for outputs in (served(points=clouds), loaded.signatures["serving_default"](points=clouds)):
        np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-4)
        names = np.array(classifier.class_names, bytes)[np.argsort(-expected)[:, :5]]
        assert np.array(outputs["top_labels"]).tolist() == names.tolist()
        np.testing.assert_allclose(outputs["novelty"], novelty, rtol=1e-3, atol=1e-3)
        labels = np.where(novelty > 1, b"unknown", names[:, 0])
        assert np.array(outputs["label"]).tolist() == labels.tolist()


def test_only_the_shape_matters(served):
    dense = np.repeat(CLOUDS[5], 40, axis=0)
    for cloud in (CLOUDS[5], dense + blob(0, len(dense)) / 100):
        expected = served(points=cloud[None])
        assert expected["label"] == b"torus"
        for other in disguises(cloud).values():
            actual = served(points=other[None])["probabilities"]
            np.testing.assert_allclose(actual, expected["probabilities"], atol=5e-3)


def test_clouds_of_different_sizes_and_descriptors(classifier, served):
    outputs = served("ragged", points=np.vstack(CLOUDS), counts=[len(cloud) for cloud in CLOUDS])
    np.testing.assert_allclose(outputs["probabilities"], classifier.predict(CLOUDS), atol=1e-4)
    expected = classifier.model.get_layer("backbone")(
        prepare(tf.constant(CLOUDS[2]), classifier.preparation)[None]
    )
    for actual in (
        outputs["descriptor"][2:3],
        served("describe", points=[CLOUDS[2]])["descriptor"],
    ):
        np.testing.assert_allclose(actual, expected["descriptor"], atol=1e-4)


BAD_REQUESTS = [
    ("no usable points", {"points": np.full((1, 5, 3), np.nan)}),
    ("no usable points", {"points": np.ones((2, 5, 3))}),
    ("no usable points", {"points": np.zeros((1, 0, 3))}),
    ("1 to 1,024 clouds", {"points": np.zeros((0, 5, 3))}),
    ("1 to 1,024 clouds", {"points": np.zeros((1025, 2, 3))}),
    ("must add up", {"signature": "ragged", "points": blob(0), "counts": [20, 20]}),
    ("must not be negative", {"signature": "ragged", "points": blob(0), "counts": [60, -10]}),
]


def test_threads_get_right_answers_and_clear_errors(classifier, served):
    expected = classifier.predict(CLOUDS)

    def send(i):
        if i % 2:
            cause, request = BAD_REQUESTS[i // 2 % len(BAD_REQUESTS)]
            with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
                served(**request)
        else:
            actual = served(points=[CLOUDS[i // 2 % 6]])["probabilities"][0]
            np.testing.assert_allclose(actual, expected[i // 2 % 6], atol=1e-4)

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(send, range(200)))) == 200


def test_too_many_points_and_wrong_shapes_are_refused(served):
    """The server, unlike Python, feeds tensors whatever their shape."""
    signature = served.meta.signature_def["serving_default"]
    options = config_pb2.CallableOptions(
        feed=[signature.inputs["points"].name], fetch=[signature.outputs["label"].name]
    )
    call = served.session._make_callable_from_options(options)
    for points, cause in (
        (np.zeros((1, saved_model.MAX_POINTS + 1, 3)), "at most 20,000,000 points"),
        (blob(0), r"shape \(clouds, points, 3\)"),
        (np.ones((1, 9, 4)), r"shape \(clouds, points, 3\)"),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            call(points)


def test_the_server_gets_all_that_it_wants(version, served, classifier):
    extra = version / "assets.extra"
    assert (extra / "class_names.txt").read_text().split() == classifier.class_names
    records = list(
        tf.data.TFRecordDataset(extra / "tf_serving_warmup_requests").as_numpy_iterator()
    )
    assert len(records) == 2
    for record in records:
        request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
        points = tf.make_ndarray(request.inputs["points"])
        assert served(request.model_spec.signature_name, points=points)["label"].shape == (1,)
    example = json.loads((extra / "example_request.json").read_text())
    assert served(points=example["instances"])["label"].shape == (1,)
    config = model_server_config_pb2.ModelServerConfig()
    text_format.Parse((version.parent / "models.config").read_text(), config)
    assert config.model_config_list.config[0].base_path == "/models/my_shapes_1"
    docker, curl, _ = map(shlex.split, instructions(version).split("\n"))
    assert f"{version.parent}:/models/my_shapes_1:ro" in docker
    assert re.fullmatch(r"tensorflow/serving:2\.\d+\.\d+", docker[-1])
    assert curl[-1].endswith("/v1/models/my_shapes_1:predict")


def test_evaluate_scores_an_export_as_the_keras_model(version, classifier):
    expected = pc_lnl.evaluate(classifier, "shapes").confusion
    np.testing.assert_array_equal(pc_lnl.evaluate(version.parent, "shapes").confusion, expected)


def test_versions_count_up(tmp_path):
    assert (next_version(tmp_path).name, newest_version(tmp_path)) == ("1", None)
    for name in ("2", "10", "11", "notes"):
        (tmp_path / name).mkdir()
        if name != "11":
            (tmp_path / name / "saved_model.pb").touch()
    assert (next_version(tmp_path).name, newest_version(tmp_path).name) == ("12", "10")


@pytest.mark.parametrize("name", ["accurate", "paper", "dgcnn"])
@pytest.mark.slow
def test_other_networks_export_with_attributes_and_a_failed_check_publishes_nothing(
    name, tmp_path, monkeypatch
):
    settings = pc_lnl.Preparation(up="y", num_points=64, attributes=("normals",), real_size=True)
    model = plain.scramble(pc_lnl.build_model(name, 3, channels=7, k=4, num_blocks=1, width=0.1))
    classifier = pc_lnl.Classifier(model, list("abc"), settings)
    cloud = np.c_[blob(0), blob(1)]
    (tmp_path / "1").mkdir()
    assert pc_lnl.export(classifier, tmp_path) == tmp_path / "2"
    actual = SessionModel(tmp_path / "2")(points=[cloud])["probabilities"]
    np.testing.assert_allclose(actual, classifier.predict(cloud), atol=1e-4)
    if name == "dgcnn":
        monkeypatch.setattr(checking, "TOLERANCE", -1)
        with pytest.raises(pc_lnl.InputError, match="not published"):
            pc_lnl.export(classifier, tmp_path)
        assert {p.name for p in tmp_path.iterdir()} - {".lock"} == {"1", "2", "models.config"}


def test_the_client_predicts_through_the_rest_api(served, classifier, tmp_path, capsys):
    np.savetxt(tmp_path / "ring.xyz", CLOUDS[5])
    with serving(served) as url:
        client = pc_lnl.Client(url)
        assert (client.class_names, client.card.seen) == (classifier.class_names, Seen())
        np.testing.assert_allclose(client.predict(CLOUDS), classifier.predict(CLOUDS), atol=1e-4)
        assert (
            main(["predict", str(tmp_path), "--server", f"{url}:predict", "--format", "json"]) == 0
        )
        assert json.loads(capsys.readouterr().out)[0]["label"] == "torus"
        assert "no usable points" in client.predict_raw([np.ones((4, 3))]).refusals[0]
        with pytest.raises(pc_lnl.InputError, match="404: Servable not found"):
            pc_lnl.Client(url + "x")


def test_a_request_holds_one_cloud_of_bounded_size_and_a_late_one_names_the_limit(
    served, monkeypatch
):
    shapes = []

    def server(signature, **inputs):
        if "points" in inputs:
            shapes.append(np.shape(inputs["points"]))
        if len(shapes) > 3:
            raise tf.errors.DeadlineExceededError(None, None, "Timed out waiting for notification")
        return served(signature, **inputs)

    server.meta = served.meta
    monkeypatch.setattr(rest, "MAX_SENT_VALUES", 300)
    with serving(server) as url:
        client = pc_lnl.Client(url)
        client.predict([blob(0, 50), blob(1, 100), blob(2, 5000)])
        assert shapes == [(1, 50, 3), (1, 100, 3), (1, 100, 3)]
        with pytest.raises(pc_lnl.InputError, match=r"504: Timed out.*--rest_api_timeout_in_ms"):
            client.predict(blob(0))


@pytest.mark.parametrize("name", ["fast", "accurate", "paper", "dgcnn", "aerial"])
@pytest.mark.skipif(
    "PC_LNL_OLD_PYTHON" not in os.environ, reason="no Python with an old TensorFlow is named"
)
@pytest.mark.slow
def test_an_old_tensorflow_runs_the_export(name, tmp_path, monkeypatch):
    """The export's own check runs there, and `export` raises if it fails."""
    model = name
    if name != "aerial":
        attributes = ("normals", "colour", "intensity")
        settings = pc_lnl.Preparation(up="y", attributes=attributes, real_size=True)
        network = pc_lnl.build_model(name, 3, settings.channels, normals=True, width=0.25)
        model = pc_lnl.Classifier(plain.scramble(network), list("abc"), settings)
    monkeypatch.setattr(checking.sys, "executable", os.environ["PC_LNL_OLD_PYTHON"])
    assert pc_lnl.export(model, tmp_path) == tmp_path / "1"


def test_the_client_names_a_silent_or_absent_server():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(pc_lnl.InputError, match="cannot reach the server"):
            pc_lnl.Client(f"{address}/v1/models/m")
        listener.listen()
        with pytest.raises(pc_lnl.InputError, match=r"no answer in 0\.2 s"):
            pc_lnl.Client(f"{address}/v1/models/m", timeout=0.2)
        with pytest.raises(pc_lnl.InputError, match="/v1/models/NAME"):
            pc_lnl.Client(address)


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="TF Serving is not installed"
)
def test_the_real_server(version, classifier):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        grpc, port = a.getsockname()[1], b.getsockname()[1]
    flags = [f"--port={grpc}", f"--rest_api_port={port}", f"--model_base_path={version.parent}"]
    with subprocess.Popen(["tensorflow_model_server", "--model_name=m", *flags]) as server:
        try:
            for attempts_left in reversed(range(60)):
                try:
                    client = pc_lnl.Client(f"127.0.0.1:{port}/v1/models/m")
                    break
                except pc_lnl.InputError:
                    if not attempts_left:
                        raise
                    time.sleep(1)
            np.testing.assert_allclose(
                client.predict(CLOUDS), classifier.predict(CLOUDS), atol=1e-4
            )
        finally:
            server.terminate()
