import numpy as np
import pytest

from pc_lnl import layers


def planes(batch=64):
    """Flat clouds with their normals, and an intensity."""
    random = np.random.default_rng(0)
    normal = np.array([2, 3, 6]) / 7
    points = np.cross(random.normal(size=(batch, 20, 3)), normal)
    rest = np.broadcast_to([*normal, 17], (batch, 20, 4))
    return np.concatenate([points, rest], axis=-1, dtype="float32")


@pytest.mark.parametrize("make", [layers.RandomStretch, layers.RandomTurn])
def test_normals_stay_normal_to_the_surface(make):
    changed = make(normals=True, seed=0)(planes(), training=True).numpy()
    np.testing.assert_allclose((changed[..., :3] * changed[..., 3:6]).sum(-1), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(changed[..., 3:6], axis=-1), 1, atol=1e-5)


@pytest.mark.parametrize(
    "make", [layers.RandomStretch, layers.RandomTurn, layers.RandomShift, layers.RandomJitter]
)
def test_only_positions_change_and_only_in_training(make):
    clouds, layer = planes(), make(seed=0)
    np.testing.assert_array_equal(layer(clouds), clouds)
    first, second = (layer(clouds, training=True).numpy() for _ in range(2))
    np.testing.assert_array_equal(first[..., 3:], clouds[..., 3:])
    assert not np.allclose(first, second)
    np.testing.assert_array_equal(make(seed=0)(clouds, training=True), first)


def test_draws_cover_their_stated_ranges():
    ones = np.ones((2000, 2, 3), "float32")
    stretched = layers.RandomStretch(1.25, seed=0)(ones, training=True).numpy()
    shifted = layers.RandomShift(0.1, seed=0)(ones, training=True).numpy()
    for changed, limits in ((stretched, [0.8, 1.25]), (shifted, [0.9, 1.1])):
        np.testing.assert_array_equal(changed[:, 0], changed[:, 1])
        np.testing.assert_allclose([changed.min(), changed.max()], limits, atol=2e-3)
    jittered = layers.RandomJitter(0.01, seed=0)(ones, training=True)
    assert np.std(jittered) == pytest.approx(0.01, rel=0.05)
    turned = layers.RandomTurn(seed=0)(ones, training=True).numpy()
    np.testing.assert_allclose(np.hypot(turned[..., 0], turned[..., 1]), 2**0.5, rtol=1e-5)
    np.testing.assert_allclose(turned.mean((0, 1)), [0, 0, 1], atol=0.08)
