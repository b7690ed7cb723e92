import numpy as np
import pytest
import tensorflow as tf

import pc_lnl
from pc_lnl import layers
from pc_lnl.models.pyramid import TOP_CELL
from tests import plain
from tests.helpers import python

RING = [(-1, 0), (0, -1), (0, 1), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)]


def scenes(seed, batch=2, count=150):
    """Points on the grid of a prepared scene, at several heights in a column."""
    points = np.random.default_rng(seed).normal(size=(batch, count, 3)) * [2, 3, 2.5]
    return np.float32(np.round(points * 256) / 256)


def plain_level(points, side):
    """Each cell's points, by cloud and place, and its neighbours by brute force."""
    members = {}
    for cloud, point in ((i, point) for i, own in enumerate(points) for point in own):
        members.setdefault((cloud, *np.floor(point / side).astype(int)), []).append(point)
    cells = sorted(members)
    around = []
    for cell in cells:
        cloud, x, y, z = cell
        own = [c for c in cells if c[:3] == cell[:3]]
        found = [max((c for c in own if c < cell), default=cell)]
        found.append(min((c for c in own if c > cell), default=cell))
        for i, j in RING:
            column = [c for c in cells if c[:3] == (cloud, x + i, y + j)]
            found.append(min(column, key=lambda c: abs(c[3] - z), default=cell))
        around.append(found)
    return cells, members, around


def squashed(height):
    return np.sign(height) * np.log1p(4 * np.abs(height))


@pytest.mark.parametrize("seed", range(3))
def test_the_pyramid_matches_a_search_by_brute_force(seed):
    points = scenes(seed)
    heights, levels = layers.CellPyramid(3)(points)
    homes = np.arange(points.size // 3)
    for number, level in enumerate(levels):
        side, (cells, members, around) = 2**number, plain_level(points, 2**number)
        centres = np.array([np.mean(members[cell], axis=0) for cell in cells]) / side
        np.testing.assert_allclose(level["centres"][0], centres, atol=1e-5)
        near = np.array(
            [
                [cells.index(other if abs(other[3] - cell[3]) <= 2 else cell) for other in found]
                for cell, found in zip(cells, around, strict=True)
            ]
        )
        np.testing.assert_array_equal(level["neighbours"][0], near)

        covariances = np.array([np.cov(centres[own].T, bias=True) for own in near])
        traces = np.trace(covariances, axis1=1, axis2=2) + 0.01
        shapes = np.asarray(level["shapes"][0])
        np.testing.assert_allclose(shapes[:, :3], centres[near].mean(axis=1) - centres, atol=1e-4)
        entries = covariances[:, [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]] / traces[:, None]
        np.testing.assert_allclose(shapes[:, 3:10], np.c_[entries, traces], atol=1e-3)

        homes = np.ravel(level["parents"])[homes]
        for row, (cloud, point) in enumerate((i, p) for i, own in enumerate(points) for p in own):
            cell = cells[homes[row]]
            assert cell == (cloud, *np.floor(point / side))
            steps = np.floor(points[cloud, :, :2] / side) - cell[1:3]
            z, apart = points[cloud, :, 2], np.abs(steps).max(axis=1)
            bottoms = [min(z[(steps == step).all(axis=1)], default=np.nan) for step in RING]
            rises = np.nan_to_num((bottoms - z[apart == 0].min()) / side)
            slope = np.linalg.lstsq(RING, rises * (np.abs(rises) < 2))[0]
            plane = (z - (points[cloud, :, :2] - point[:2]) @ slope)[apart == 0].min()
            marks = [plane, z[apart <= 1].min(), z[apart <= 1].max()]
            actual = heights[cloud, row % points.shape[1], 3 * number : 3 * number + 3]
            assert row % 7 or np.allclose(actual, squashed(point[2] - marks), atol=1e-3)


@pytest.mark.parametrize("k", [1, 2, 6, 14, 30])
def test_any_k_gives_so_many_neighbours_of_the_same_cloud(k):
    (level,) = layers.CellPyramid(1, k)(scenes(0))[1]
    parents, neighbours = np.asarray(level["parents"]), np.asarray(level["neighbours"][0])
    assert neighbours.shape[1] == k
    for own in parents:
        assert set(neighbours[own].ravel()) <= set(own)


@pytest.mark.parametrize("reduce", ["max", "mean"])
def test_pooling_and_upsampling_match_their_formulas(reduce):
    points = scenes(0, count=40)
    level = layers.CellPyramid(2)(points / 2)[1][0]
    parents = np.asarray(level["parents"])
    shares = np.equal.outer(parents.ravel(), parents.ravel())[..., None]

    def actual(features):
        pooled = layers.CellPooling(reduce)(features, parents, level["centres"])
        return layers.CellUpsampling()(pooled, parents)

    def expected(features):
        rows = tf.reshape(features, (1, 80, 5))
        if reduce == "max":
            return tf.reshape(tf.reduce_max(tf.where(shares, rows, -1e9), axis=1), (2, 40, 5))
        return tf.reshape(tf.reduce_sum(rows * shares, axis=1) / shares.sum(axis=1), (2, 40, 5))

    features = np.random.default_rng(0).normal(size=(2, 40, 5))
    plain.assert_same_function(actual, expected, [features], [])


@pytest.fixture(scope="module")
def network():
    model = pc_lnl.build_model("pyramid", 3, width=0.25, num_blocks=1)
    plain.scramble(model)
    return model


def test_a_points_logits_depend_on_neither_order_nor_batch_mates_nor_far_points(network):
    points = scenes(0, count=400) * 3
    expected = np.asarray(network(points))[0]
    order = np.random.default_rng(0).permutation(400)
    far = np.concatenate([points[:1], points[1:] + np.float32([40 * TOP_CELL, 0, 0])], axis=1)
    variants = [
        np.asarray(network(points[:1, order]))[0][np.argsort(order)],
        np.asarray(network(points[:1] + np.float32([1, -2, 3]) * TOP_CELL))[0],
        np.asarray(network(far))[0, :400],
    ]
    assert np.ptp(expected, axis=0).min() > 0.01
    for actual in variants:
        np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max())


def test_one_point_is_a_scene(network):
    assert np.isfinite(network(np.zeros((1, 1, 3), "float32"))).all()


JAX = """
import sys
sys.modules["tensorflow"] = None
import keras, numpy as np, pc_lnl.layers
model, points = keras.saving.load_model("model.keras"), np.load("points.npy")
np.save("logits.npy", model.predict_on_batch(points))
model.compile("sgd", "mse")
assert model.jit_compile and np.isfinite(model.train_on_batch(points, 0 * points))
"""


@pytest.mark.slow
def test_jax_compiles_the_same_function_and_trains_it(network, tmp_path):
    points = scenes(0) * 3
    network.save(tmp_path / "model.keras")
    np.save(tmp_path / "points.npy", points)
    python("-c", JAX, cwd=tmp_path, env={"KERAS_BACKEND": "jax"})
    expected = np.asarray(network(points))
    actual = np.load(tmp_path / "logits.npy")
    np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max())
