"""PTX, E57 and KITTI."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.tfrecords_tools.formats import refusal, rows, sample_cloud, saved
from tfrecords_tools import read_cloud, read_points, read_scene
from tfrecords_tools.readers import is_cloud_file

CLOUD = sample_cloud()
TURN, PLACE = Rotation.from_euler("zx", [40, 10], degrees=True), np.array([5e5, 4e6, 70])
REGISTERED = np.vstack([CLOUD[:100], TURN.apply(CLOUD[100:]) + PLACE])


def ptx_scan(points, axes, place, form="{} {} {} 0.25 1 2 3", missing="0 0 0 0.5 0 0 0\n"):
    header = f"2\n{len(points) // 2 + 1}\n" + rows([place, *axes])
    matrix = rows(axes, "{} {} {} 0") + rows([place], "{} {} {} 1")
    return header + matrix + missing + rows(points, form) + missing


def assert_scene_keeps_missing_rows(path):
    scene, cloud = read_scene(path), read_cloud(path)
    valid = scene.take(scene.valid)
    assert not scene.valid.all() and scene.full_scales == cloud.full_scales
    np.testing.assert_equal((valid.points, valid.attributes), (cloud.points, cloud.attributes))


def ptx(**options):
    first = ptx_scan(CLOUD[:100], np.eye(3), [0, 0, 0], **options)
    return first + ptx_scan(CLOUD[100:], TURN.apply(np.eye(3)), PLACE, **options)


@pytest.mark.parametrize(
    "content",
    [
        ptx(),
        ptx(missing="0 0 0 0.5\n"),
        ptx().replace(".", ",").replace(" ", "\t"),
        ptx().replace("\n", "\r\n\r\n").encode("utf-16"),
    ],
    ids=["plain", "short missing returns", "commas and tabs", "windows"],
)
def test_ptx_scans_are_registered_without_their_missing_returns(content, tmp_path):
    cloud = read_cloud(saved(tmp_path, "a.ptx", content))
    assert_scene_keeps_missing_rows(tmp_path / "a.ptx")
    np.testing.assert_allclose(cloud.points, REGISTERED, rtol=0, atol=1e-6)
    assert (cloud.attributes["intensity"] == 0.25).all()
    assert (cloud.attributes["colour"] == [1, 2, 3]).all()
    assert cloud.is_upright and cloud.full_scales == {"colour": 255}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ptx()[:-300], "is cut off: it announces 202 points"),
        (ptx().replace("2\n51\n", "2\n50\n"), "line 111 does not start a PTX header"),
        (ptx().replace("2\n51\n", "9000\n9000\n"), "limit is 50,000,000"),
        (ptx().replace("0.25", "abc", 1), "line 12: 'abc' is not a plain number"),
        (rows(CLOUD), "line 1 does not start a PTX header"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_ptx_is_refused(content, cause, tmp_path):
    assert cause in refusal(saved(tmp_path, "a.ptx", content))


def test_e57_scans_are_posed_without_their_invalid_points(tmp_path):
    pye57 = pytest.importorskip("pye57")
    invalid = np.arange(300) % 9 == 0
    table = dict(zip(["cartesianX", "cartesianY", "cartesianZ"], CLOUD.T.copy(), strict=True))
    table |= dict.fromkeys(["colorRed", "colorGreen", "colorBlue"], np.full(300, 9, np.uint8))
    table["cartesianInvalidState"] = 2 * invalid.astype(np.int8)
    path = tmp_path / "a.e57"
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw({name: values[:100] for name, values in table.items()})
        second = {name: values[100:] for name, values in table.items()}
        file.write_scan_raw(second, rotation=np.roll(TURN.as_quat(), 1), translation=PLACE)
    cloud = read_cloud(path)
    np.testing.assert_allclose(cloud.points, REGISTERED[~invalid], rtol=0, atol=1e-6)
    assert cloud.is_upright and cloud.full_scales == {"colour": 255}
    assert (cloud.attributes["colour"] == 9).all()
    assert_scene_keeps_missing_rows(path)
    assert "is cut off" in refusal(saved(tmp_path, "b.e57", path.read_bytes()[:-1024]))


def test_e57_with_spherical_coordinates_and_no_pose(tmp_path):
    pye57 = pytest.importorskip("pye57")
    e57, (x, y, z) = pye57.libe57, CLOUD.T
    table = {
        "sphericalRange": np.linalg.norm(CLOUD, axis=1),
        "sphericalAzimuth": np.arctan2(y, x),
        "sphericalElevation": np.arctan2(z, np.hypot(x, y)),
    }
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        image = file.image_file
        scan, prototype = e57.StructureNode(image), e57.StructureNode(image)
        for name in table:
            prototype.set(name, e57.FloatNode(image, 0.0))
        points = e57.CompressedVectorNode(image, prototype, e57.VectorNode(image, True))
        scan.set("points", points)
        file.data3d.append(scan)
        arrays, buffers = file.make_buffers(table, 300)
        for name, values in table.items():
            arrays[name][:] = values
        writer = points.writer(buffers)
        writer.write(300)
        writer.close()
    np.testing.assert_allclose(read_points(tmp_path / "a.e57"), CLOUD, atol=1e-9)


def test_e57_without_its_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr("tfrecords_tools.readers.scanners.e57.libe57", None)
    assert 'pip install ".[formats]"' in refusal(saved(tmp_path, "a.e57", "ASTM-E57"))


def float_rows(folder, *columns, name="a.bin"):
    return saved(folder, name, np.column_stack(columns).astype("<f4").tobytes())


@pytest.mark.parametrize("points", [CLOUD, CLOUD % 16], ids=["signed", "positive"])
def test_kitti_and_nuscenes_are_told_apart_whatever_the_count(points, tmp_path):
    intensity, ring = np.arange(300) % 64, np.arange(300) % 32
    for extras in ([intensity / 64], [intensity], [intensity, ring]):
        cloud = read_cloud(float_rows(tmp_path, points, *extras), "4,5,6")
        np.testing.assert_array_equal(cloud.points, points)
        np.testing.assert_array_equal(cloud.attributes["intensity"][:, 0], extras[0])
        assert cloud.is_upright


def test_other_binary_layouts_need_their_columns(tmp_path):
    points, colours = CLOUD % [16, 8, 4], np.resize([10, 200, 30], (300, 3))
    for columns, table in (("x,y,z", [points]), ("x,y,z,r,g,b", [points, colours])):
        path = float_rows(tmp_path, *table)
        assert "--columns" in refusal(path)
        np.testing.assert_array_equal(read_points(path, columns), points)
    doubles = np.random.default_rng(0).random((300, 4)).tobytes()
    assert "float32" in refusal(saved(tmp_path, "a.bin", doubles))


def test_only_scans_count_among_a_folder_s_bin_files(tmp_path):
    for name in ("scan.bin", "my chair0.bin"):
        float_rows(tmp_path, CLOUD, np.ones(300), name=name)
    saved(tmp_path, "chair.gltf", json.dumps({"buffers": [{"uri": "my%20chair0.bin"}]}))
    saved(tmp_path, "cut.bin", (tmp_path / "scan.bin").read_bytes()[:-3])
    saved(tmp_path, "weights.bin", np.random.default_rng(0).bytes(4000))
    saved(tmp_path, "notes.md", "")
    found = {path.name for path in tmp_path.iterdir() if is_cloud_file(path)}
    assert found == {"scan.bin", "cut.bin", "chair.gltf"}
