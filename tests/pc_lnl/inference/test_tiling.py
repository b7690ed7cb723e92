import io

import numpy as np
import pytest

from pc_lnl.inference.tiling import BLOCK, Tile, plan_windows


def filed(points, chunks=3):
    tile = Tile(io.BytesIO(), channels=4, cell_size=1)
    for rows in np.array_split(np.arange(len(points)), chunks):
        tile.add(points[rows], rows[:, None], rows)
    return tile


@pytest.mark.parametrize("seed", range(4))
def test_each_point_is_in_one_window_with_all_that_lies_in_its_margin(seed):
    random = np.random.default_rng(seed)
    points = random.normal(size=(20_000, 3)) * random.uniform(60, 200, 3) + [-4e5, 6e10, 0]
    points[0] = 0  # a stray
    tile, seen = filed(points), []
    windows = plan_windows(*tile.blocks(), limit=3000, margin=1)
    assert 7 <= len(windows) <= 20
    for window in windows:
        raw, own, rows = tile.read(window, margin=1)
        assert len(raw) <= 3000
        np.testing.assert_array_equal(raw[own], np.c_[points[rows], rows])
        for point in points[rows[::50]]:
            near = np.flatnonzero(np.abs(points - point)[:, :2].max(axis=1) < BLOCK)
            assert np.isin(near, raw[:, 3]).all()
        seen += rows.tolist()
    assert sorted(seen) == list(range(len(points)))


def test_too_many_points_in_one_spot_are_shared_out_whatever_their_order():
    points = np.random.default_rng(0).uniform(0, 10, (5000, 3))

    def parts(order):
        tile = filed(points[order])
        windows = plan_windows(*tile.blocks(), limit=1000, margin=1)
        return [sorted(order[tile.read(window, 1)[2]]) for window in windows]

    first = parts(np.arange(5000))
    assert first == parts(np.random.default_rng(1).permutation(5000))
    assert sum(map(len, first)) == 5000 and max(map(len, first)) < 1200
