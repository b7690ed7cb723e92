import keras
import numpy as np
import pytest
import tensorflow as tf

from pc_lnl import layers, ops
from tests import plain

_random = np.random.default_rng(0)
POINTS = _random.normal(size=(2, 24, 3)).astype("float32")
FEATURES = _random.normal(size=(2, 24, 5)) + 2
LOCAL, NON_LOCAL, VALUES, VECTORS = plain.eigen_graph(POINTS.astype(float), 6)
GRAPHS = [tf.constant(LOCAL), tf.constant(NON_LOCAL)]
PREVIOUS = list(_random.normal(size=(2, 2, 24, 6, 4)))

# The layer, its oracle, its float inputs, and how these become the call's arguments.
FORMULAS = {
    "MLP": (lambda: layers.MLP(4), plain.mlp, [FEATURES], lambda f: (f,)),
    "EdgeMLP": (lambda: layers.EdgeMLP(8), plain.edge_mlp, [FEATURES], lambda f: (f, GRAPHS[0])),
    "EdgeConv": (lambda: layers.EdgeConv(8), plain.edge_conv, [FEATURES], lambda f: (f, GRAPHS[0])),
    "PooledEdges": (
        lambda: layers.PooledEdges(8),
        plain.pooled_edges,
        [FEATURES, FEATURES[:, 3:9] + 1],
        lambda f, centres: (f, GRAPHS[0][:, :6], centres),
    ),
    "EigenFeatureConv": (
        lambda: layers.EigenFeatureConv(8),
        plain.eigen_feature_conv,
        [POINTS, VALUES, VECTORS],
        lambda *inputs: inputs,
    ),
    **{
        f"InteractionBlock-{units}": (
            lambda units=units: layers.InteractionBlock(units),
            plain.interaction_block,
            [FEATURES, *PREVIOUS],
            lambda f, *previous: (f, GRAPHS, list(previous)),
        )
        for units in (8, 12)
    },
    "PooledInteractionBlock": (
        lambda: layers.PooledInteractionBlock([4, 2]),
        plain.pooled_block,
        [FEATURES, POINTS],
        lambda f, points: (f, points, GRAPHS),
    ),
    **{
        f"AdaptiveFusion-{each}": (
            lambda each=each: layers.AdaptiveFusion(6, per_point=each),
            lambda *arguments, each=each: plain.fusion(*arguments, per_point=each),
            [FEATURES, POINTS],
            lambda *levels: (list(levels),),
        )
        for each in (False, True)
    },
}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", FORMULAS)
def test_layer_matches_its_formula(name, training):
    make, oracle, inputs, arrange = FORMULAS[name]
    keras.utils.set_random_seed(0)
    layer = make()
    layer(*arrange(*(tf.constant(x, tf.float32) for x in inputs)))
    plain.scramble(layer)
    plain.assert_same_function(
        lambda *x: layer(*arrange(*x), training=training),
        lambda *x: oracle(layer, *arrange(*x), training),
        inputs,
        layer.trainable_weights,
    )


def test_edge_feature():
    layer = layers.EdgeFeature()
    edges = layer(np.float32([[[1], [3], [7]]]), np.array([[[0, 1], [1, 0], [2, 1]]]))
    assert edges.numpy().tolist() == [[[[1, 0], [1, 2]], [[3, 0], [3, -2]], [[7, 0], [7, -4]]]]
    plain.assert_same_function(
        lambda f: layer(f, LOCAL), lambda f: plain.edge_feature(f, LOCAL), [FEATURES], []
    )


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16", "mixed_float16"])
def test_geometry_is_exact_under_any_policy(policy):
    actual = [
        layers.KNN(6, dtype=policy)(POINTS),
        *layers.EigenGraph(6, dtype=policy)(POINTS),
        layers.PatchShape(dtype=policy)(POINTS, LOCAL),
        layers.PatchDirections(dtype=policy)(POINTS, LOCAL),
        *layers.StandardPose(dtype=policy)(POINTS, LOCAL),
        layers.FarthestPoints(5, dtype=policy)(POINTS),
    ]
    expected = [LOCAL, LOCAL, NON_LOCAL, VALUES, VECTORS, *plain.patch_shape(POINTS, LOCAL)]
    expected += plain.standard_pose(POINTS, LOCAL)
    expected.append(plain.take(POINTS, plain.farthest_points(POINTS, 5)))
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=3e-5)


def test_patches_of_the_same_prepared_points_tie_exactly():
    points = np.round(POINTS * 100) / 2048 + 0.5
    orders = np.array([[np.random.default_rng(i).permutation(20) for i in range(9)]] * 2)
    deviations = layers.PatchShape()(points, orders)
    assert np.ptp(deviations, axis=1).max() == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_standard_pose_undoes_any_heading_and_size(seed):
    random = np.random.default_rng(seed)
    cloud = np.concatenate([POINTS, random.normal(size=(2, 24, 4))], axis=-1, dtype="float32")
    moved = np.array(
        ops.rotate_about_z(cloud, np.float32(random.uniform(0, 7, (2, 1, 1))), normals=True)
    )
    moved[..., :3] *= random.uniform(0.1, 10)
    expected, _ = plain.standard_pose(cloud, LOCAL, normals=True)
    np.testing.assert_allclose(layers.StandardPose(True)(moved, LOCAL)[0], expected, atol=1e-4)


def test_the_standard_pose_squares_a_box_and_puts_its_back_at_plus_x():
    random = np.random.default_rng(0)
    seat = random.uniform(-1, 1, (600, 3)) * [1, 1, 0]
    back = random.uniform(-1, 1, (400, 3)) * [0, 1, 0.6] + [1, 0, 0.6]
    chair = np.float32(np.vstack([seat, back])[None])
    turned = ops.rotate_about_z(chair, np.float32([[[2.2]]]))
    posed, factor = layers.StandardPose()(turned, plain.knn(chair, 20))
    np.testing.assert_allclose(posed / factor, chair, atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_the_principal_pose_undoes_any_rotation_and_never_mirrors(seed):
    extra = np.random.default_rng(seed).normal(size=(2, 24, 4))
    cloud = np.concatenate([POINTS, extra], axis=-1, dtype="float32")
    tumbled = layers.RandomRotation(normals=True, seed=seed)(cloud, training=True)
    posed, again = (layers.PrincipalPose(normals=True)(x, LOCAL).numpy() for x in (cloud, tumbled))
    np.testing.assert_allclose(again, posed, atol=1e-3)
    volumes = (np.linalg.det(x[:, :3, :3]) for x in (posed, cloud))
    np.testing.assert_allclose(*volumes, atol=1e-4)


def test_the_principal_pose_squares_a_chair_whose_principal_axes_are_oblique():
    random = np.random.default_rng(0)
    seat = random.uniform(-1, 1, (600, 3)) * [1, 0.7, 0]
    back = random.uniform(-1, 1, (400, 3)) * [0, 0.7, 0.4] + [1, 0, 0.4]
    chair = np.float32(np.vstack([seat, back])[None])
    tumbled = layers.RandomRotation(seed=1)(chair, training=True)
    posed = layers.PrincipalPose()(tumbled, plain.knn(chair, 20)).numpy()
    rotation = np.linalg.lstsq(chair[0], posed[0])[0]
    np.testing.assert_allclose(np.abs(rotation).max(axis=0), 1, atol=0.005)


def test_edge_conv_tracks_the_statistics_of_all_edges():
    layer = layers.EdgeConv(4)
    layer(FEATURES + 50, LOCAL, training=True)
    edges = (
        (plain.edge_feature(FEATURES + 50, LOCAL) @ plain.w(layer.kernel)).numpy().reshape(-1, 4)
    )
    np.testing.assert_allclose(layer.norm.moving_mean, 0.1 * edges.mean(0), rtol=1e-4)
    np.testing.assert_allclose(layer.norm.moving_variance, 0.9 + 0.1 * edges.var(0), rtol=1e-4)


def someone_elses_model():
    points = keras.Input((None, 3))
    x, _ = layers.RandomMix()(points)
    for name in layers.__all__:
        x = getattr(layers, name)()(x) if name.startswith("Random") and name != "RandomMix" else x
    x = layers.FarthestPoints(12, candidates=16)(layers.RadialOrder()(x))
    near = layers.KNN(k=3)(x)
    x, _ = layers.StandardPose()(layers.PrincipalPose()(x, near), layers.ApproximateKNN(3)(x))
    local, non_local, values, vectors = layers.EigenGraph(k=4)(x)
    f = layers.EigenFeatureConv(6)(x, values, vectors)
    (cells,) = layers.CellPyramid(1, k=4)(x)[1]
    pooled = layers.CellPooling("mean")(f, cells["parents"], cells["centres"])
    levels = [
        layers.CellUpsampling()(pooled, cells["parents"]),
        layers.InteractionBlock(4, interaction=False)(f, [local, non_local])[0],
        layers.PooledInteractionBlock([2])(f, x, [near]),
        layers.PooledEdges(2)(f, near),
        layers.EdgeConv(4)(f, near),
        layers.BatchNorm(0.5)(layers.PatchShape()(x, local)),
        layers.Dropout(0.1)(layers.PatchDirections()(x, local)),
        layers.DropPath(0.1)(layers.MaxMLP(2)(layers.Gather()(f, near))),
        keras.ops.max(layers.MLP(2)(layers.EdgeFeature()(f, near)), axis=2),
        keras.ops.max(layers.EdgeMLP(2)(f, near), axis=2),
    ]
    fused = layers.AdaptiveFusion(5, per_point=True)(levels)
    return keras.Model(points, keras.ops.mean(fused, axis=1))


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.slow
def test_every_layer_trains_and_reloads_in_a_users_model(policy, tmp_path):
    keras.config.set_dtype_policy(policy)
    try:
        model = someone_elses_model()
    finally:
        keras.config.set_dtype_policy("float32")
    assert set(layers.__all__) <= {type(layer).__name__ for layer in model.layers}
    model.compile("sgd", "mse", jit_compile=False)
    assert np.isfinite(model.train_on_batch(POINTS, np.ones((2, 5))))
    model.save(tmp_path / "model.keras")
    again = keras.saving.load_model(tmp_path / "model.keras")
    assert [x.get_config() for x in again.layers] == [x.get_config() for x in model.layers]
    np.testing.assert_array_equal(again(POINTS[:1, :17]), model(POINTS[:1, :17]))


@pytest.mark.parametrize("make", [layers.KNN, layers.EigenGraph, layers.EdgeConv])
def test_a_count_of_zero_is_refused(make):
    with pytest.raises(ValueError, match="at least 1"):
        make(0)


def test_drop_path_drops_whole_clouds_and_keeps_the_mean():
    ones, layer = np.ones((2000, 3, 2), "float32"), layers.DropPath(0.25)
    dropped = np.reshape(layer(ones, training=True), (2000, -1))
    assert np.unique(dropped, axis=0) == pytest.approx(np.array([[0] * 6, [4 / 3] * 6]))
    assert dropped.mean() == pytest.approx(1, abs=0.04)
    np.testing.assert_array_equal(layer(ones), ones)
