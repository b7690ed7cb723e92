import json

import keras
import numpy as np
import pytest

import pc_lnl.layers
from experiments import arrays
from pc_lnl.config import Config
from pc_lnl.training.batches import as_arrays
from pc_lnl.training.objects import prepared
from pc_lnl.training.partition import Partition
from tests.helpers import python
from tfrecords_tools import open_data

# All that a machine with only JAX lacks.
WITHOUT_TENSORFLOW = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "tensorflow_datasets", "tensorboard", "trimesh"]))
sys.modules.update(dict.fromkeys(["ftfy", "joblib", "platformdirs", "pyproj", "tomli_w"]))
from experiments import train_jax
"""
JAX_LOGITS = """
import keras, numpy as np, pc_lnl
from experiments.arrays import Arrays
keras.config.set_dtype_policy("float32")
clouds = Arrays.read("arrays.npz").clouds[::50][:6]
np.save("fast.npy", keras.saving.load_model("run/model.keras").predict_on_batch(clouds))
for name in ("paper", "dgcnn"):
    model = pc_lnl.build_model(name, 6, k=4, num_blocks=2, width=0.1)
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    assert np.isfinite(model.train_on_batch(clouds, np.arange(6)))
    model.save(name + ".keras")
    np.save(name + ".npy", model.predict_on_batch(clouds))
"""


@pytest.mark.slow
def test_jax_trains_and_resumes_without_tensorflow_which_then_loads_the_weights(tmp_path):
    arrays.write_arrays("shapes", tmp_path / "arrays.npz", num_points=128)
    records = open_data("shapes")
    config = Config.from_options({"num_points": 128})
    stored, partition = (
        arrays.Arrays.read(tmp_path / "arrays.npz"),
        Partition.of(records, config.recipe),
    )
    held = stored.validation(config.recipe)
    assert np.array(stored.about["ids"])[held].tolist() == partition.ids(records)["validation"]
    assert not set(stored.about["ids"]) & set(partition.ids(records)["test"])
    for row, cloud, label in zip(
        partition.validation[:3], stored.clouds[held], stored.labels[held], strict=False
    ):
        expected = as_arrays(prepared(records, np.array([row]), config))
        np.testing.assert_equal((cloud[None], label[None]), expected)

    flags = (
        "arrays.npz --out run --epochs 25 --centres 32 --k 8 --num-blocks 1 --width 0.25".split()
    )
    flags += "--mixed-precision --scan-flaws 0.05 --mirror --shear 0.1 --turn 0.5".split()
    flags += ["--jitter", "0.001"]
    script = WITHOUT_TENSORFLOW + "train_jax.main()"
    assert "repeat to resume" in python("-c", script, *flags, "--minutes", 0, cwd=tmp_path).stdout
    resumed = python("-c", script + JAX_LOGITS, *flags, cwd=tmp_path)
    assert "resuming from epoch 1" in resumed.stderr
    history = json.loads((tmp_path / "run" / "history.json").read_text())
    assert len(history) == 25 and history[-1]["oa"] > history[0]["oa"] + 0.2

    models = {
        name: keras.saving.load_model(tmp_path / f"{name}.keras") for name in ("paper", "dgcnn")
    }
    models["fast"] = pc_lnl.load(tmp_path / "run").model
    for name, model in models.items():
        np.testing.assert_allclose(
            model(stored.clouds[::50][:6]), np.load(tmp_path / f"{name}.npy"), atol=1e-4
        )
