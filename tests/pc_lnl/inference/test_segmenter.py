import json

import filelock
import laspy
import numpy as np
import pytest
import tensorflow as tf

import pc_lnl
from pc_lnl import InputError
from pc_lnl.inference import scenes
from pc_lnl.inference.opening import load_any
from pc_lnl.inference.tiling import plan_windows
from tests.helpers import blob
from tfrecords_tools import read_scene
from tfrecords_tools.datasets.town import town, write_town


@pytest.fixture(scope="module")
def scan():
    points, returns, _ = town(7, size=100, density=3)
    return np.c_[np.round(points, 2), returns]


def changed(a, b):
    return np.mean(a.argmax(axis=1) != b.argmax(axis=1))


def test_labels_depend_on_neither_order_nor_origin_nor_unit(segmenter, scan):
    expected = segmenter.predict(scan)
    order = np.random.default_rng(0).permutation(len(scan))
    assert changed(segmenter.predict(scan[order]), expected[order]) < 1e-3
    assert (
        changed(segmenter.predict(scan + np.array([651_234.56, 6.8e6, 321, 0, 0])), expected) < 1e-3
    )
    feet = scan / [0.3048, 0.3048, 0.3048, 1, 1]
    assert changed(segmenter.predict(feet, unit="ft"), expected) < 1e-3
    y_up = scan[:, [0, 2, 1, 3, 4]] * [1, 1, -1, 1, 1]
    assert changed(segmenter.predict(y_up, up="y"), expected) < 1e-3


def test_the_borders_of_windows_hardly_show(segmenter, monkeypatch):
    points, returns, _ = town(7, size=240, density=3)
    scan, windows = np.c_[points, returns], []
    expected = segmenter.predict(scan)
    monkeypatch.setattr(segmenter, "window_points", len(scan) // 2)
    monkeypatch.setattr(
        scenes, "plan_windows", lambda *x: windows.extend(plan_windows(*x)) or windows
    )
    assert changed(segmenter.predict(scan), expected) < 0.01
    assert len(windows) >= 3 and {window.parts for window in windows} == {1}


def test_returns_that_are_absent_zero_or_all_single_count_as_unknown(segmenter, scan):
    absent = segmenter.predict(scan[:, :3])
    for value in (0, 1):
        np.testing.assert_allclose(
            segmenter.predict(np.c_[scan[:, :3], 0 * scan[:, 3:] + value]), absent, atol=1e-5
        )
    assert np.abs(segmenter.predict(scan) - absent).max() > 0.01


def test_rows_without_a_position_keep_their_place_and_have_no_say(segmenter, scan):
    probabilities = segmenter.predict(np.insert(scan, 5, np.nan, axis=0))
    np.testing.assert_allclose(probabilities[5], 1 / 3)
    np.testing.assert_allclose(np.delete(probabilities, 5, 0), segmenter.predict(scan), atol=1e-5)


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        (blob(0, 500), "too small a scene.*pc-lnl predict"),
        (blob(0, 500) * 1e4, "too far apart.*--unit"),
        (np.ones((9, 4)), "must have the columns x, y, z, return_number"),
        (np.full((9, 3), np.nan), "no point that is finite"),
    ],
)
def test_what_is_no_scene_is_refused(segmenter, scene, message):
    with pytest.raises(InputError, match=message):
        segmenter.predict(scene)


def test_segment_writes_each_file_once_and_keeps_all_but_the_class(
    cli, scene_run, segmenter, tmp_path
):
    tiles, out = tmp_path / "tiles", tmp_path / "tiles" / "labelled"
    (tiles / "north").mkdir(parents=True)
    before = laspy.read(write_town(tiles / "a.laz", 8, 40, 4, labelled=False))
    before.classification[:10], before.withheld[10:20] = 7, 1
    before.write(tiles / "a.laz")
    np.savetxt(tiles / "north" / "b.xyz", town(9, 40, 4)[0], "%.3f")
    (tiles / "broken.las").write_bytes(b"LASF")
    command = "segment", tiles, "--out", out, "--model", scene_run, "--confidence"

    first = cli(*command, status=1)
    assert first.out.count("wrote") == 2 and first.err.count("error") == 1
    assert sorted(x.name for x in out.rglob("*")) == ["a.laz", "b.xyz", "north"]
    after, probabilities = laspy.read(out / "a.laz"), segmenter.predict(tiles / "a.laz")
    for name in set(before.point_format.dimension_names) - {"classification"}:
        np.testing.assert_array_equal(after[name], before[name])
    assert after.header.parse_crs() == before.header.parse_crs()
    expected = np.array([2, 5, 6])[probabilities.argmax(axis=1)]
    np.testing.assert_array_equal(after.classification, [7] * 10 + [0] * 10 + [*expected[20:]])
    np.testing.assert_allclose(after["confidence"][20:], probabilities.max(axis=1)[20:], atol=0.01)
    assert np.mean(read_scene(out / "north" / "b.xyz").codes == town(9, 40, 4)[2]) > 0.8

    (tiles / "broken.las").unlink()
    (out / "a.laz").unlink()
    with filelock.FileLock(out / ".a.laz.lock"):
        again = cli(*command)
    assert not again.out and "another process" in again.err and "already there" in again.err
    assert cli(*command).out.count("wrote") == 1


def test_segment_overwrites_no_input_and_no_other_result(cli, scene_run, tmp_path):
    files = [tmp_path / name / "tile.laz" for name in "ab"]
    for file in files:
        file.parent.mkdir()
        write_town(file, 0, 20, 2)
    before = files[0].read_bytes()
    assert "overwrite an input" in cli("segment", files[0], "--out", files[0].parent, status=1).err
    assert "overwrite an input" in cli("segment", tmp_path, "--out", tmp_path, status=1).err
    assert "another input" in cli("segment", *files, "--out", tmp_path / "out", status=1).err
    assert files[0].read_bytes() == before and not (tmp_path / "out").exists()


def test_each_command_names_the_other_for_what_is_not_its_own(cli, scene_run, towns, tmp_path):
    tile, out = towns / "test" / "town_4.laz", ("--out", tmp_path / "out")
    np.savetxt(tmp_path / "cup.xyz", blob(0, 500))
    (tmp_path / "box.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 1\n3 0 1 2\n")
    assert "pc-lnl segment" in cli("predict", tile, status=1).err
    assert (
        "pc-lnl segment" in cli("predict", tmp_path / "cup.xyz", "--model", scene_run, status=1).err
    )
    assert "pc-lnl predict" in cli("segment", tile, *out, "--model", "modelnet40", status=1).err
    for name in ("cup.xyz", "box.off"):
        refused = cli("segment", tmp_path / name, *out, "--model", scene_run, status=1)
        assert "pc-lnl predict" in refused.err


def test_the_export_agrees_through_both_signatures(segmenter, scan, towns, tmp_path):
    version = pc_lnl.export(segmenter, tmp_path / "served")
    expected, exported = segmenter.predict(scan), load_any(tmp_path / "served")
    np.testing.assert_allclose(exported.predict(scan), expected, atol=1e-4)
    serve = exported._loaded.signatures["serving_default"]
    outputs = serve(points=tf.constant(np.insert(scan, 0, np.nan, axis=0)[None]))
    np.testing.assert_allclose(outputs["probabilities"][0, 1:], expected, atol=1e-4)
    assert np.mean(outputs["codes"][0, 1:] == np.array([2, 5, 6])[expected.argmax(axis=1)]) > 0.999
    bare = serve(points=tf.constant(scan[None, :, :3]))["probabilities"][0]
    np.testing.assert_allclose(bare, segmenter.predict(scan[:, :3]), atol=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\(scenes, points, 3 or 5\)"):
        serve(points=tf.constant(scan[None, :, :4]))
    request = json.loads((version / "assets.extra" / "example_request.json").read_text())
    assert serve(points=tf.constant(request["instances"], tf.float64))["codes"].shape == (1, 256)


def test_a_labelled_tile_is_cut_into_objects_that_predict_takes(cli, scene_run, towns, tmp_path):
    cli("segment", towns / "test", "--out", tmp_path / "labelled", "--model", scene_run)
    out = cli("cut", tmp_path / "labelled", "--out", tmp_path / "cut", "--only", "House").out
    houses = list((tmp_path / "cut" / "house").iterdir())
    assert f": {len(houses)} house" in out and 2 <= len(houses) <= 20
    answers = cli("predict", tmp_path / "cut", "--format", "json").out
    assert len(json.loads(answers)) == len(houses)
