"""What commit 81c7b5a stored opens whole, under today's defaults and under quite other ones."""

import dataclasses
import json
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import pc_lnl
from pc_lnl import config
from pc_lnl.inference.opening import load_any
from pc_lnl.tasks.classification import Classification
from pc_lnl.training.callbacks import state_variables
from pc_lnl.training.compilation import compile_trainer
from pc_lnl.training.run_folder import RunFolder
from tests.helpers import ROOT
from tfrecords_tools import open_data

OTHER_DEFAULTS = {
    "model": "dgcnn",
    "k": 7,
    "num_blocks": 3,
    "width": 0.3,
    "centres": 40,
    "pose": "squared",
    "local": False,
    "fusion": True,
    "per_point_fusion": True,
    "interaction": False,
    "residual": False,
    "non_local": True,
    "up": "x",
    "columns": "3,2,1",
    "num_points": 99,
    "attributes": ("colour",),
    "real_size": True,
    "epochs": 7,
    "batch_size": 5,
    "optimizer": "adamw",
    "learning_rate": 0.03,
    "final_rate_share": 0.3,
    "warmup_share": 0.3,
    "weight_decay": 0.3,
    "label_smoothing": 0.3,
    "stretch": 3,
    "shift": 0.3,
    "jitter": 0.3,
    "shear": 0.3,
    "scan_flaws": 0.3,
    "mirror": True,
    "turn": 0.3,
    "balance": True,
    "validation_share": 0.3,
    "init": "nowhere",
    "mixed_precision": True,
    "seed": 3,
    "drop_path": 0.3,
    "sparse_scans": 0.3,
    "mix": 0.3,
    "freeze": True,
    "train_on_all": True,
    "orientation": "any",
    "teacher": "nobody",
    "cell_size": 0.3,
    "relief": 0.3,
    "paste": 0.3,
    "hide_tops": 0.6,
    "thinning": 0.6,
}
# A network needs one branch, and per-point fusion needs fusion, so two defaults change apart.
THE_REST = {"non_local": False, "fusion": False}
STORED = [group for group in config.GROUPS if group is not config.Labelling]


def change_defaults(monkeypatch, defaults):
    for group in (*STORED, config.TwoBranches):
        fields = dataclasses.fields(group)
        for field in fields:
            monkeypatch.setattr(field, "default", defaults.get(field.name, field.default))
            monkeypatch.setattr(group, field.name, field.default)
        monkeypatch.setattr(group.__init__, "__defaults__", tuple(f.default for f in fields))
    monkeypatch.setattr(sys.modules["pc_lnl.config.run"], "PAPER_RECIPE", config.Recipe())


def unpack(archive, folder, monkeypatch):
    with tarfile.open(archive) as file:
        file.extractall(folder, filter="data")
    monkeypatch.chdir(next(folder.rglob("expected.json")).parent)
    return json.loads(Path("expected.json").read_text())


@pytest.fixture
def golden(tmp_path, monkeypatch):
    return unpack(ROOT / "tests" / "golden" / "format-1.tar.xz", tmp_path, monkeypatch)


@pytest.fixture(params=["golden", "released"])
def stored(request, tmp_path, monkeypatch):
    """The project's own set, and the larger one beside the third-party samples."""
    if request.param == "golden":
        return request.getfixturevalue("golden")
    archive = request.getfixturevalue("shared_data").parent / "released" / "format-1.tar.xz"
    expected = unpack(archive, tmp_path, monkeypatch)
    common = {"num_points": 128, "batch_size": 8, "centres": 32, "width": 0.125}
    expected["probabilities"].setdefault("served", expected["probabilities"]["run-fast"])
    expected["commands"] = {
        "unfinished": common | {"epochs": 60, "real_size": True},
        "search": common | {"epochs": 2, "k": [8, 12], "num_blocks": 2, "method": "grid"},
    }
    return expected


def test_the_other_defaults_differ_from_todays():
    for name, field in config.fields_of(*STORED).items():
        assert (OTHER_DEFAULTS | THE_REST)[name] != field.default, name


@pytest.mark.parametrize("defaults", [{}, OTHER_DEFAULTS, THE_REST], ids=["now", "other", "rest"])
def test_models_give_their_stored_probabilities(stored, defaults, monkeypatch):
    change_defaults(monkeypatch, defaults)
    for name, expected in stored["probabilities"].items():
        actual = load_any(name).predict(stored["files"])
        np.testing.assert_allclose(actual, expected, atol=1e-3, err_msg=name)


def test_records_hold_their_source(stored):
    records = open_data("records")
    examples = list(records.dataset(records.rows("all")).as_numpy_iterator())
    assert (len(examples), records.splits, records.up) == (36, ["train", "test"], "y")
    for example in examples:
        table = np.loadtxt(Path("source", example["id"].decode()))
        upright = table[:, [0, 2, 1]] * [1, -1, 1]
        np.testing.assert_allclose(example["points"] + example["origin"], upright, atol=1e-5)
    assert pc_lnl.evaluate("run-dgcnn", "records").count == len(records.rows("test"))
    assert pc_lnl.evaluate("run-dgcnn", "source").count == len(records.rows("test"))


@pytest.mark.parametrize("name", ["run-fast", "run-paper", "run-dgcnn"])
def test_each_array_of_an_unnamed_checkpoint_reaches_its_weight(golden, name):
    settings = json.loads(Path(name, "run.json").read_text())["settings"]
    task = Classification(config.Config.from_options(settings), num_classes=3)
    network = task.build_network()
    trainer = compile_trainer(task, network, steps=9)
    variables = state_variables(trainer)
    assert len(variables) == len(trainer.weights) + len(trainer.optimizer.variables)
    state = dict(zip(variables, RunFolder(Path(name)).checkpoint(variables)[1], strict=True))
    final = {weight.path: weight.numpy() for weight in pc_lnl.load(name).model.weights}
    np.testing.assert_equal({weight.path: state[weight.path] for weight in network.weights}, final)


@pytest.mark.parametrize("defaults", [{}, OTHER_DEFAULTS], ids=["now", "other"])
@pytest.mark.slow
def test_an_unfinished_run_resumes(stored, defaults, monkeypatch):
    change_defaults(monkeypatch, defaults)
    run, command = RunFolder(Path("run-unfinished")), stored["commands"]["unfinished"]
    before = run.history()
    pc_lnl.train("records" if defaults else "source", run.path, up="y", **command)
    after = run.history()
    assert after[: len(before)] == before and len(before) < len(after) == command["epochs"]
    if "losses" in stored:
        np.testing.assert_allclose([epoch["loss"] for epoch in after], stored["losses"], rtol=2e-2)


@pytest.mark.parametrize("defaults", [{}, OTHER_DEFAULTS], ids=["now", "other"])
def test_a_search_reuses_its_trials(stored, defaults, monkeypatch):
    change_defaults(monkeypatch, defaults)
    monkeypatch.delattr("pc_lnl.tuning.scheduler.train_in_subprocess")
    expected = json.loads(Path("search/results.json").read_text())
    assert pc_lnl.tune("records", "search", **stored["commands"]["search"]).summary() == expected


def test_a_finished_run_still_refuses_other_settings(golden):
    command = golden["commands"]["paper"]
    assert pc_lnl.train("records", "run-paper", **command).card.network.per_point_fusion
    del command["per_point_fusion"]
    with pytest.raises(pc_lnl.InputError, match="per_point_fusion was True, now False"):
        pc_lnl.train("records", "run-paper", **command)


@pytest.mark.slow
def test_a_model_that_was_trained_on_gltf_files_reads_them_as_it_did(golden):
    pc_lnl.train("source-gltf", "run-gltf", **golden["commands"]["gltf"]).save("moved.keras")
    for name in ("run-gltf", "moved.keras"):
        actual = pc_lnl.load(name).predict(golden["gltf"]["files"])
        np.testing.assert_allclose(actual, golden["gltf"]["probabilities"], atol=1e-3)
    splits = json.loads(Path("run-gltf/splits.json").read_text())
    assert pc_lnl.evaluate("run-gltf", "source-gltf").count == len(splits["test"])
