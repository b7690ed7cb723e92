import keras
import numpy as np
import pytest
import tensorflow as tf

import pc_lnl
from pc_lnl.config import network_settings
from pc_lnl.ops import rotate_about_z
from tests import plain
from tests.helpers import python

OURS = ["fast", "accurate"]
NAMES = [*OURS, "paper", "dgcnn"]


def clouds(batch=4, points=48, channels=3, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (batch, points, channels)).astype("float32")


def small(name, channels=3, normals=False, **switches):
    options = {"k": 10, "width": 0.125, "num_blocks": 3, **switches}
    options |= {"centres": 32} if name in OURS else {}
    keras.utils.set_random_seed(0)
    return plain.scramble(
        pc_lnl.build_model(name, 5, channels, normals, **options)
    ), network_settings({"model": name, **options})


@pytest.mark.parametrize(
    ("name", "switches"),
    [
        *((name, options) for name in NAMES for options in ({}, {"channels": 5})),
        *(
            ("paper", {key: False})
            for key in ("local", "non_local", "interaction", "residual", "fusion")
        ),
        ("paper", {"per_point_fusion": True, "num_blocks": 5}),
        ("fast", {"local": False, "fusion": False, "num_blocks": 1, "pose": "given"}),
        ("fast", {"non_local": False, "per_point_fusion": True, "pose": "squared"}),
        ("accurate", {"non_local": True, "fusion": True, "pose": "given"}),
        ("accurate", {"num_blocks": 1, "pose": "principal"}),
        ("accurate", {"local": False, "non_local": True, "num_blocks": 1, "pose": "squared"}),
    ],
    ids=str,
)
def test_network_matches_its_plain_version(name, switches):
    model, options = small(name, **switches)
    for layer in (*model.layers, *model.get_layer("backbone").layers):
        if isinstance(layer, pc_lnl.layers.Dropout):
            layer.rate = 0
    # Crowded centres share a patch, and rounding would then order the non-local graph. With some
    # seeds an activation lies within rounding of zero, where the two gradients differ.
    seed = 3 if name == "accurate" else 2
    x = clouds(points=200 if name in OURS else 48, channels=model.input_shape[-1], seed=seed)
    for training in (False, True):
        plain.assert_same_function(
            lambda x, training=training: model(x, training=training),
            lambda x, training=training: plain.network(model, x, training, options),
            [x],
            model.trainable_weights,
        )


def test_dgcnn_has_the_official_size_less_one_bias_that_normalisation_cancels():
    weights = pc_lnl.build_model("dgcnn", num_classes=40).trainable_weights
    assert sum(np.prod(weight.shape) for weight in weights) == 1_809_576 - 256


@pytest.mark.parametrize(("name", "kept"), [("fast", [32, 8]), ("paper", [48]), ("dgcnn", [48])])
def test_a_backbone_gives_each_stage(name, kept):
    model, _ = small(name, channels=4, **({"pose": "given"} if name in OURS else {}))
    x = clouds(channels=4)
    outputs = model.get_layer("backbone")(x)
    assert [stage.shape[1] for stage in outputs["stage_features"]] == kept
    np.testing.assert_array_equal(outputs["stage_features"][-1], outputs["point_features"])
    for positions, count in zip(outputs["stage_positions"], kept, strict=True):
        gaps = np.abs(np.asarray(positions)[:, :, None] - x[:, None, :, :3]).max(axis=-1)
        assert gaps.shape[1] == count and not gaps.min(axis=-1).any()


def test_paper_has_the_stated_widths():
    backbone = pc_lnl.build_backbone("paper", num_blocks=5)
    assert [backbone.get_layer(f"block_{i}").units for i in range(1, 6)] == [64, 64, 128, 256, 256]
    assert backbone.output["point_features"].shape == (None, None, 1024)
    assert backbone.output["descriptor"].shape == (None, 2048)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_inference_ignores_point_order_batch_mates_and_compilation(name):
    model, _ = small(name)
    for points in (48, 20, 7):
        x = clouds(points=points)
        expected = model(x).numpy()
        shuffled = np.stack([np.random.default_rng(i).permutation(c) for i, c in enumerate(x)])
        np.testing.assert_allclose(model(shuffled), expected, atol=1e-4)
        np.testing.assert_allclose(model(x[:1]), expected[:1], atol=1e-4)
    x = clouds()
    mixed = np.concatenate([x[:1], 3 * clouds(seed=1)])
    for xla in (False, True):
        dynamic = tf.function(model, [tf.TensorSpec((None, None, 3))], jit_compile=xla)
        np.testing.assert_allclose(dynamic(mixed)[:1], model(x)[:1], atol=1e-4)


@pytest.mark.parametrize("name", OURS)
def test_our_networks_ignore_the_heading(name):
    model, _ = small(name, channels=6, normals=True)
    x = clouds(points=200, channels=6)
    turned = rotate_about_z(x, np.float32([0.3, 2, 4, 5.5])[:, None, None], normals=True)
    np.testing.assert_allclose(model(turned), model(x), atol=1e-3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_degenerate_clouds_give_finite_values_and_gradients(name):
    model, _ = small(name)
    x = clouds(1)
    flat, line, repeated = x * [1, 1, 0], x[..., :1] * [1, 2, -1], np.repeat(x[:, :2], 24, axis=1)
    for batch in (np.concatenate([flat, line, repeated, 0 * x]), 0 * x):
        points = tf.constant(batch, tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(points)
            logits = model(points, training=True)
        gradients = tape.gradient(logits, [points, *(v.value for v in model.trainable_weights)])
        assert all(np.isfinite(tf.convert_to_tensor(g)).all() for g in (logits, *gradients))


@pytest.mark.slow
def test_keras_files_reload_in_a_new_process(tmp_path):
    np.save(tmp_path / "x.npy", clouds())
    expected = []
    for name in NAMES:
        model, _ = small(name, **({"residual": False} if name == "paper" else {}))
        model.save(tmp_path / f"{name}.keras")
        expected.append(model(clouds()))
    script = f"""
import keras, numpy as np, pc_lnl.layers
np.save("y.npy", [keras.saving.load_model(n + ".keras")(np.load("x.npy")) for n in {NAMES}])
"""
    python("-c", script, cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pointnet", {}, "one of fast, accurate, paper, dgcnn"),
        ("paper", {"local": False, "non_local": False}, "both be off"),
        ("paper", {"num_block": 2}, "did you mean num_blocks"),
        ("dgcnn", {"residual": False}, "no setting residual"),
        ("fast", {"drop_path": 0.5}, "no setting drop_path"),
        ("fast", {"k": 0}, "k must be from 1"),
    ],
)
def test_impossible_networks_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        pc_lnl.build_model(name, **options)
