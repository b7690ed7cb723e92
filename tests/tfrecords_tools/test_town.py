import laspy
import numpy as np
import pytest
from scipy.spatial import KDTree

from tfrecords_tools import InputError
from tfrecords_tools.datasets.town import EPSG, ORIGIN, town, write_town


@pytest.mark.parametrize("seed", range(6))
def test_even_a_small_town_has_every_class(seed):
    points, returns, codes = town(seed, size=30)
    assert points.dtype == np.float64 and np.isfinite(points).all()
    assert points[:, :2].min() >= 0 and points[:, :2].max() <= 30
    assert 12 <= len(points) / 30**2 < 16
    assert set(codes) == {1, 2, 5, 6}
    assert (returns[:, 0] >= 1).all() and (returns[:, 0] <= returns[:, 1]).all()
    assert set(codes[returns[:, 0] < returns[:, 1]]) == {5}


def test_the_seed_chooses_the_town():
    np.testing.assert_array_equal(town(1, 20)[0], town(1, 20)[0])
    assert town(1, 20)[0][0, 2] != town(2, 20)[0][0, 2]


def test_there_is_no_ground_beneath_a_roof():
    points, _, codes = town(0)
    distances, _ = KDTree(points[codes == 2, :2]).query(points[codes == 6, :2])
    assert np.median(distances) > 1


def test_a_town_needs_an_area():
    with pytest.raises(InputError, match="above 0"):
        town(0, size=0)


@pytest.mark.parametrize(("name", "labelled"), [("town.las", True), ("town.laz", False)])
def test_a_saved_town_is_the_same_at_a_survey_origin(tmp_path, name, labelled):
    points, returns, codes = town(3, 20)
    scan = laspy.read(write_town(tmp_path / name, 3, 20, labelled=labelled))
    assert scan.header.are_points_compressed == name.endswith("z")
    assert scan.header.parse_crs().to_epsg() == EPSG
    np.testing.assert_allclose(scan.xyz - ORIGIN, points, atol=0.001)
    np.testing.assert_array_equal(scan.number_of_returns, returns[:, 1])
    np.testing.assert_array_equal(scan.classification, codes * labelled)
