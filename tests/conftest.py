import os
from pathlib import Path

import pytest

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras

from tests.helpers import EPOCHS, TINY, TINY_SCENES


def pytest_itemcollected(item):
    if {"run", "scene_run"} & {*item.fixturenames}:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PC_LNL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    """A test's initial weights and draws depend on neither chance nor the tests before it."""
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party sample files are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def run(tmp_path_factory, cache):
    """A small `fast` network, trained on the generated shapes."""
    import pc_lnl

    folder = tmp_path_factory.mktemp("trained") / "run"
    pc_lnl.train("shapes", folder, epochs=EPOCHS, **TINY)
    return folder


@pytest.fixture(scope="session")
def classifier(run):
    import pc_lnl

    return pc_lnl.load(run)


@pytest.fixture
def cli(capsys):
    from pc_lnl.cli import main

    def call(*arguments, status=0):
        actual = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert actual == status, captured.err
        return captured

    return call


@pytest.fixture(scope="session")
def towns(tmp_path_factory):
    """Generated airborne scans, with their classes."""
    from tfrecords_tools.datasets.town import write_town

    folder = tmp_path_factory.mktemp("scenes") / "towns"
    for seed, split in enumerate(["train"] * 4 + ["test"]):
        (folder / split).mkdir(parents=True, exist_ok=True)
        write_town(folder / split / f"town_{seed}.laz", seed, size=50, density=4)
    (folder / "classes.toml").write_text("ground = [2]\ntree = [5, 4]\nhouse = [6]\n")
    return folder


@pytest.fixture(scope="session")
def scene_run(towns, cache):
    """A small `pyramid` network, trained on the towns."""
    import pc_lnl

    pc_lnl.train(towns, towns.with_name("run"), epochs=3, **TINY_SCENES)
    return towns.with_name("run")


@pytest.fixture(scope="session")
def segmenter(scene_run):
    import pc_lnl

    return pc_lnl.load(scene_run)
