import laspy
import numpy as np
from scipy.spatial import KDTree

from experiments.benchmark.trees import Trees
from experiments.infill.scanning import infilled
from tfrecords_tools.datasets.town import write_town


def test_what_is_built_stands_above_the_ground_and_hides_it(tmp_path):
    scan = laspy.read(write_town(tmp_path / "town.laz", 0, 70, 4))
    field = scan[np.array(scan.classification) == 2]
    built = infilled(field, np.random.default_rng(1))
    codes = np.array(built.classification)
    assert set(codes) == {1, 2, 3, 6}
    ground, houses = built.xyz[codes == 2], built.xyz[codes == 6]
    distances, nearest = KDTree(ground[:, :2]).query(houses[:, :2])
    assert np.median(houses[:, 2] - ground[nearest, 2]) > 2 and np.median(distances) > 0.7


def test_the_baseline_for_scenes_labels_a_town(tmp_path):
    first, second = (write_town(tmp_path / f"{seed}.laz", seed, 40, 3) for seed in (0, 1))
    Trees(first).segment(second, tmp_path / "out.laz")
    truth, answer = (laspy.read(x).classification for x in (second, tmp_path / "out.laz"))
    assert np.mean(np.array(truth) == answer) > 0.9
