import numpy as np
import pytest

from pc_lnl import layers

NAMES = [name for name in layers.__all__ if name.startswith("Random") and name != "RandomMix"]


def planes(batch=64):
    """Flat clouds with their normals, and an intensity."""
    random = np.random.default_rng(0)
    normal = np.array([2, 3, 6]) / 7
    points = np.cross(random.normal(size=(batch, 20, 3)), normal)
    rest = np.broadcast_to([*normal, 17], (batch, 20, 4))
    return np.concatenate([points, rest], axis=-1, dtype="float32")


@pytest.mark.parametrize(
    "make",
    [getattr(layers, f"Random{x}") for x in ("Stretch", "Turn", "Rotation", "Mirror", "Shear")],
)
def test_normals_stay_normal_to_the_surface(make):
    changed = make(normals=True, seed=0)(planes(), training=True).numpy()
    np.testing.assert_allclose((changed[..., :3] * changed[..., 3:6]).sum(-1), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(changed[..., 3:6], axis=-1), 1, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_only_positions_change_and_only_in_training(name):
    make = getattr(layers, name)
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


def test_rotations_are_proper_and_uniform():
    axes = np.tile(np.eye(3, dtype="float32"), (4000, 1, 1))
    matrices = layers.RandomRotation(seed=0)(axes, training=True).numpy()
    np.testing.assert_allclose(matrices @ matrices.swapaxes(1, 2), axes, atol=1e-4)
    np.testing.assert_allclose(np.linalg.det(matrices), 1, atol=1e-4)
    # Each entry of a uniformly drawn rotation is itself uniform from -1 to 1.
    quartiles = np.quantile(matrices.reshape(-1, 9), [0.25, 0.5, 0.75], axis=0)
    np.testing.assert_allclose(quartiles.T, [[-0.5, 0, 0.5]] * 9, atol=0.06)


def test_scan_flaws_strike_their_share_and_move_whole_points():
    random = np.random.default_rng(0)
    clouds = np.float32(random.uniform(-0.6, 0.6, (400, 200, 4)))
    clouds[..., 3] = np.arange(400 * 200).reshape(400, 200)
    occluded, cluttered, noisy = (
        make(0.25, seed=0)(clouds, training=True).numpy()
        for make in (layers.RandomOcclusion, layers.RandomClutter, layers.RandomRangeNoise)
    )
    for changed in (occluded, cluttered, noisy):
        struck = (changed != clouds).any(axis=(1, 2))
        assert struck.mean() == pytest.approx(0.25, abs=0.07)
        np.testing.assert_allclose(changed[struck, :, :3].mean(axis=1), 0, atol=1e-5)
    origins = clouds.reshape(-1, 4)[occluded[..., 3].astype(int)]
    assert np.ptp(origins - occluded, axis=1).max() < 1e-5
    kept = [len(set(cloud[:, 3])) for cloud in occluded]
    assert 60 < min(kept) < 140
    foreign = np.mean(cluttered[..., 3] != clouds[..., 3], axis=1)
    assert 0.3 < foreign.max() < 0.5
    assert 0.03 < np.std(noisy - clouds, axis=1).max() < 0.08


def test_only_a_share_of_the_clouds_is_turned():
    clouds = np.ones((2000, 1, 3), "float32")
    turned = layers.RandomTurn(0.3, seed=0)(clouds, training=True).numpy()
    assert np.mean((turned != clouds).any(axis=(1, 2))) == pytest.approx(0.3, abs=0.04)


def test_mixing_swaps_the_same_end_of_two_clouds_and_tells_its_share():
    clouds = np.float32(np.random.default_rng(0).normal(size=(400, 100, 4)))
    clouds[..., 3] = np.arange(400)[:, None]
    layer = layers.RandomMix(0.3, seed=0)
    mixed, shares = map(np.asarray, layer(clouds, training=True))
    foreign = mixed[..., 3] != clouds[..., 3]
    np.testing.assert_allclose(shares[:, 0], foreign.mean(axis=1), atol=1e-6)
    assert (mixed[..., 3] == np.roll(clouds[..., 3], 1, axis=0))[foreign].all()
    assert np.mean(shares > 0) == pytest.approx(0.3, abs=0.07)
    assert 0.1 <= shares[shares > 0].min() < 0.15 and 0.45 < shares.max() <= 0.5
    end = mixed[foreign][:, :3].mean(axis=0)
    assert np.linalg.norm(end) > 0.9 and np.mean(mixed[foreign][:, :3] @ end > 0) > 0.95
    same, none = layer(clouds)
    assert np.array_equal(same, clouds) and not np.any(none)


def test_a_scan_of_a_ball_is_a_sparse_cap_in_the_unit_sphere():
    directions = np.random.default_rng(0).normal(size=(1024, 3))
    ball = np.tile(directions / np.linalg.norm(directions, axis=1, keepdims=True), 2)
    scans = layers.RandomScan(1, seed=0)(np.float32([ball] * 50), training=True).numpy()
    np.testing.assert_allclose(np.linalg.norm(scans[..., :3], axis=2).max(axis=1), 1, atol=1e-4)
    kept = [np.unique(scan[:, 3:], axis=0) for scan in scans]
    assert 32 <= min(map(len, kept)) < 80 and 250 < max(map(len, kept)) <= 384
    for normals in kept:
        towards = normals.mean(axis=0)
        assert np.linalg.norm(towards) > 0.4 and np.mean(normals @ towards > 0) > 0.85
    assert all(len(np.unique(scan[:, :3], axis=0)) > 1000 for scan in scans)


def test_relief_changes_only_heights_within_its_slope_and_normals_follow():
    x, y = np.meshgrid(np.arange(-40.0, 40), np.arange(-40.0, 40), indexing="ij")
    flat = np.stack([x, y, 0 * x, 0 * x, 0 * x, 0 * x + 1], axis=-1).reshape(-1, 6)
    hills = layers.RandomRelief(0.6, True, seed=0)(np.float32([flat] * 40), training=True).numpy()
    np.testing.assert_array_equal(hills[..., :2], [flat[:, :2]] * 40)
    hills = hills.reshape(40, 80, 80, 6)
    slopes = np.stack(np.gradient(hills[..., 2], axis=(1, 2)), axis=-1)[:, 1:-1, 1:-1]
    assert 0.25 < np.linalg.norm(slopes, axis=-1).max() <= 0.6
    inner = hills[:, 1:-1, 1:-1]
    np.testing.assert_allclose(-inner[..., 3:5] / inner[..., 5:], slopes, atol=2e-3)
