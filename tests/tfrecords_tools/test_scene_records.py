"""Converting, splitting and inspecting labelled scenes."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow_datasets as tfds
from matplotlib.figure import Figure

from tests.helpers import write_folder
from tests.tfrecords_tools.test_las import las
from tfrecords_tools import Classes, InputError, convert, open_data, read_scene
from tfrecords_tools.inspection.facts import inspect
from tfrecords_tools.inspection.maps import class_colours, draw_map
from tfrecords_tools.records import areas, scene_staging, staging
from tfrecords_tools.records.seen import Seen
from tfrecords_tools.records.splits import choose_held_out_areas

SCENES = {"task": "segmentation"}
OWN = Classes(("ground", "tree"), ((2,), (5, 4)))


def tile(path, seed, count=1000, order=slice(None)):
    """40 by 10 metres, far from the origin. A sixth is noise."""
    random = np.random.default_rng(seed)
    points = random.uniform(0, [40, 10, 5], (count, 3)) + np.array([6e5, 6e6, 0])
    codes, numbers = np.resize([0, 2, 2, 4, 5, 7], count), random.integers(1, 3, count)
    path.parent.mkdir(parents=True, exist_ok=True)
    fields = {"classification": codes[order], "return_number": numbers[order]}
    return las(path, points[order], **fields)


@pytest.fixture(autouse=True)
def small_areas(monkeypatch):
    monkeypatch.setattr(areas, "AREA_POINTS", 200)
    monkeypatch.setattr(scene_staging, "_BLOCK_POINTS", 300)


@pytest.fixture
def source(tmp_path):
    for seed, name in enumerate(["train/a.laz", "train/b.las", "Test/c.laz"]):
        tile(tmp_path / "site" / name, seed)
    (tmp_path / "site" / "classes.toml").write_text("ground = 2\ntree = [5, 4]")
    return tmp_path / "site"


def sorted_rows(scene, labels):
    table = np.c_[scene.points, scene.attributes["returns"], labels]
    return table[np.argsort(table[:, 0])]


def test_records_keep_every_valid_point(source, tmp_path):
    records = convert(source, tmp_path / "data", **SCENES)
    assert (records.task, records.classes, records.class_names) == (
        "segmentation",
        OWN,
        [*OWN.names],
    )
    assert [records.clouds[row].id for row in records.rows("test")][::4] == [
        "Test/c.laz#0",
        "Test/c.laz#4",
    ]
    assert {cloud.count for cloud in records.clouds} == {166, 167}
    assert all(cloud.extent[0] < 20 for cloud in records.clouds)

    found = list(records.scenes(records.rows("all")))
    assert [name for name, _, _ in found] == ["train/a.laz", "train/b.las", "Test/c.laz"]
    for name, scene, labels in found:
        whole = read_scene(source / name)
        valid = whole.take(whole.valid)
        expected = sorted_rows(valid, OWN.labels(valid.codes))
        np.testing.assert_allclose(sorted_rows(scene, labels), expected, rtol=0, atol=1e-5)
        counts = records.class_counts[records.files == name].sum(axis=0)
        assert counts.tolist() == np.bincount(labels + 1)[1:].tolist()

    by_tfds = tfds.builder_from_directory(records.path).as_dataset("test").as_numpy_iterator()
    examples = list(records.examples(records.rows("test")))
    np.testing.assert_equal(list(by_tfds), examples)
    assert examples[0]["labels"].dtype == np.int32
    assert convert(source, tmp_path / "data", **SCENES) == records == open_data(records.path)
    assert not [path for path in records.path.iterdir() if path.is_dir()]


def test_a_file_is_joined_across_a_cut_split(source):
    records = open_data(source / "train", **SCENES)
    assert records.test_was_cut and len(records.rows("test")) == 2
    found = [(name, len(labels)) for name, _, labels in records.scenes(records.rows("all"))]
    assert found == [("a.laz", 834), ("b.las", 834)]


def test_which_classes_hold(source):
    other = Classes(("low",), ((4,),))
    for path in (source, source.parent, source / "Test", source / "Test" / "c.laz"):
        assert open_data(path, default_classes=other, **SCENES).classes == OWN
    assert open_data(source, classes=other, **SCENES).classes == other
    before = open_data(source, **SCENES).fingerprint()
    (source / "classes.toml").write_text("ground = 2\ntree = [4, 5]")
    assert not open_data(source, **SCENES).matches(before)
    (source / "classes.toml").unlink()
    assert open_data(source, default_classes=other, **SCENES).classes == other
    names = ["ground", "medium vegetation", "high vegetation"]
    assert open_data(source, **SCENES).class_names == names


def test_tables_with_side_files(tmp_path):
    np.savetxt(tmp_path / "a.pts", np.random.default_rng(0).random((6, 3)))
    for labels, names in (("0 1 0 1 -1 1", ["0", "1"]), ("0 12 0 12 -1 0", ["0", "12"])):
        (tmp_path / "a.seg").write_text(labels.replace(" ", "\n"))
        records = open_data(tmp_path, **SCENES)
        assert (records.class_names, records.splits) == (names, ["train"])
    (example,) = records.examples(records.rows("all"))
    assert example["labels"].tolist() == [0, 1, 0, 1, -1, 0] and example["returns"].shape == (0, 2)


def test_mistakes_name_their_cause(source, tmp_path):
    scenes = open_data(source, **SCENES)
    objects = write_folder(tmp_path / "objects", ["a/0.npy", "a/1.npy", "b/0.npy"])
    for data, options, cause in [
        (source, {}, "use --task segmentation"),
        (source, {"labels": "user_data"}, "add --task segmentation"),
        (source, {"task": "scenes"}, "task must be"),
        (scenes.path, {"task": "classification"}, "that is --task segmentation"),
        (scenes, {"classes": Classes(("a",), ((2,),))}, "already converted, with other classes"),
        (scenes, {"labels": "user_data"}, "already converted, with --labels"),
        ("modelnet40", SCENES, "that is --task classification"),
        (objects, SCENES, "has no labels.*--task classification"),
        (source, SCENES | {"labels": "user_data"}, "the files have the code 0"),
        (source, SCENES | {"classes": tmp_path / "no.toml"}, "no.toml: cannot be read"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_data(data, **options)
    (source / "train" / "bad.laz").write_text("no")
    with pytest.raises(InputError, match="1 of 4 files cannot be read"):
        convert(source, tmp_path / "data", **SCENES)
    assert not (tmp_path / "data").exists()
    assert len(open_data(source, skip_bad=True, **SCENES).skipped) == 1
    tile(source / "loose.laz", 9)
    with pytest.raises(InputError, match=r"loose\.laz: is not in a split's folder"):
        open_data(source, **SCENES)


@pytest.mark.parametrize("sample", [2**21, 300])
def test_copies_never_straddle_splits_and_count_as_seen(sample, source, tmp_path, monkeypatch):
    monkeypatch.setattr(scene_staging, "_SAMPLE_POINTS", sample)
    tile(source / "train" / "copy.las", 2, order=slice(None, None, -1))
    records = open_data(source, **SCENES)
    assert set(records.files[records.rows("train")]) == {"train/a.laz", "train/b.las"}

    shutil.copy(source / "train" / "a.laz", source / "train" / "twin.laz")
    cut = open_data(source / "train", **SCENES)
    splits = np.array([cloud.split for cloud in cut.clouds])
    assert splits[cut.files == "a.laz"].tolist() == splits[cut.files == "twin.laz"].tolist()
    seen = Seen.from_json(Seen.of(records, records.rows("train")[:2]).to_json())
    ids = [cut.clouds[row].id for row in np.flatnonzero(seen.mask(cut))]
    assert ids == ["a.laz#0", "a.laz#1", "twin.laz#0", "twin.laz#1"]


@pytest.mark.slow
def test_workers_give_the_same_records(source, tmp_path, monkeypatch):
    monkeypatch.undo()  # a worker would not see the small areas
    serial = convert(source, tmp_path / "serial", **SCENES)
    monkeypatch.setattr(staging, "_PARALLEL_BYTES", 0)
    assert convert(source, tmp_path / "parallel", **SCENES).checksums == serial.checksums


def test_cuts_of_points_that_coincide():
    for points in (np.zeros((500, 3)), np.repeat(np.eye(3), 300, axis=0), np.eye(900, 3)[:, ::-1]):
        cuts = areas.Cuts.of(points, len(points))
        assert set(cuts.assign(points)) == set(range(cuts.count))


def held_out(counts, files, share=0.2, seed=0):
    counts, rows = np.array(counts), np.arange(len(counts))
    records = SimpleNamespace(class_counts=counts, files=np.array(files), duplicate_groups=rows)
    return choose_held_out_areas(records, rows, share, seed)


@pytest.mark.parametrize("num_files", [2, 20])
@pytest.mark.parametrize("seed", range(3))
def test_a_held_out_part_has_its_share_and_each_class(num_files, seed):
    counts = np.c_[np.full(60, 900), np.full(60, 100), np.zeros((60, 2), int)]
    counts[[4, 50], 2], counts[17, 3] = 5, 5
    files = np.arange(60) * num_files // 60
    mask = held_out(counts, files, seed=seed)
    assert mask.sum() == 12 and mask[[4, 50]].sum() == 1 and not mask[17]
    assert set(files[mask]).isdisjoint(files[~mask]) == (num_files == 20)
    assert (mask != held_out(counts, files, seed=seed + 1)).any()


def test_holding_out_from_few_areas():
    assert held_out([[5, 5], [5, 5]], [0, 0], share=0.01).sum() == 1
    assert held_out([[5, 5], [5, 5]], [0, 0], share=0.99).sum() == 1
    assert held_out([[0, 0], [5, 5], [5, 0]], [0, 1, 2]).tolist() == [False, False, True]
    assert not held_out([[5, 5], [5, 5]], [0, 1], share=0).any()
    assert not held_out([[5, 0], [0, 5]], [0, 1]).any()


def test_inspect_recognises_scenes(source, tmp_path):
    found = inspect(str(source))
    assert (found.facts["files"], found.facts["points"]) == (3, {"train": 1668, "test": 834})
    assert found.facts["classes"]["ground"]["test"] == round(334 / 834, 4)
    assert found.facts["unlabelled"]["train"] == round(167 / 834, 4)
    assert found.facts["points_per_m2"]["median"] == pytest.approx(834 / 400, rel=0.1)
    assert found.facts["median_extent"] == pytest.approx([40, 10, 5], rel=0.02)
    assert found.facts["attributes"] == ["intensity", "returns"] and not found.facts["problems"]
    found.draw(tmp_path / "maps.png")
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")
    (source / "classes.toml").unlink()
    file = str(source / "Test" / "c.laz")
    assert inspect(str(source)).labels and inspect(file).labels
    assert inspect(file, task="classification").facts["points"] == 834


def test_a_map_shows_the_top_point_with_north_up():
    ground = np.c_[np.mgrid[:40, :20].reshape(2, -1).T, np.zeros(800)]
    roof = ground[ground[:, 1] >= 10] + [0, 0, 5]
    points = np.r_[roof, ground, [[np.nan] * 3]]
    axes = Figure().add_subplot()
    draw_map(axes, points, np.repeat([1, 0, 0], [400, 800, 1]), ["red", "blue"])
    (image,) = axes.images
    assert image.origin == "lower"
    assert image.get_array()[[0, -1], 0].tolist() == [[255, 0, 0, 255], [0, 0, 255, 255]]


def test_classes_get_natural_and_distinct_colours():
    names = ["Water", "street_trees", "low vegetation", "high vegetation", *map(str, range(30))]
    colours = class_colours(names)
    assert colours[:2] == class_colours(["lake", "vegetation"]) and len(set(colours)) == len(names)
