"""Reading whole scenes."""

import h5py
import laspy
import numpy as np
import pytest
import trimesh

from tests.tfrecords_tools.formats import rows, sample_cloud, saved, wkt, write_all
from tests.tfrecords_tools.test_las import FOOT, OBJECT, in_degrees, las
from tfrecords_tools import InputError, read_cloud, read_scene
from tfrecords_tools.conventions import Conventions
from tfrecords_tools.readers.scanners import las as las_reader
from tfrecords_tools.readers.scenes import count_rows, scene_chunks

POINTS = sample_cloud(60)
CODES = np.arange(60) % 5 + 1
RETURNS = np.c_[np.arange(60) % 2 + 1, np.full(60, 2)]


def table(form="{} {} {} {c}", head=""):
    lines = (form.format(*p, c=c) for p, c in zip(POINTS.tolist(), CODES, strict=True))
    return head + "\n".join(lines) + "\n"


def ply(name, faces=""):
    head = "ply\nformat ascii 1.0\nelement vertex 60\n"
    head += "".join(f"property float {each}\n" for each in ("x", "y", "z", name))
    head += "element face 1\nproperty list uchar int vertex_indices\n" * bool(faces)
    return table(head=head + "end_header\n") + faces


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        ("a.txt", table(head="x y z label\n"), None),
        ("a.csv", table("{c}.0;{};{};{}\r\n", "My survey\r\nCLASS;X;Y;Z\r\n"), None),
        ("a.csv", table("{},{},{},tree,{c}", "x,y,z,class,Class ID\n"), None),
        ("a.csv", table("{},{},{},{c},{c}", "x,y,z,label,class\n"), None),
        ("a.csv", table("{},{},{},9,{c}", "x,y,z,label,Art\n"), "art"),
        ("a.asc", table(head="//X Y Z Classification\n"), None),
        ("a.xyz", table(), 4),
        ("a.ply", ply("scalar_Classification"), None),
        ("a.ply", ply("scalar_Kind"), "kind"),
        ("mesh.ply", ply("label", faces="3 0 1 2\n"), None),
        ("a.pcd", table(head="FIELDS x y z label\nPOINTS 60\nDATA ascii\n"), None),
    ],
    ids=lambda value: str(value)[:12],
)
def test_labels_in_a_field(name, content, labels, tmp_path):
    scene = read_scene(saved(tmp_path, name, content), labels=labels)
    np.testing.assert_equal((scene.points, scene.codes), (POINTS, CODES))
    assert scene.valid.all() and not scene.attributes and scene.codes.dtype == np.int64


def test_labels_in_arrays(tmp_path):
    np.savez(
        tmp_path / "a.npz", points=POINTS, Semantic=CODES[:, None], name="site", pose=np.eye(4)
    )
    np.savez(tmp_path / "b.npz", **dict(zip("xyz", POINTS.T, strict=True)), labels=CODES)
    np.save(tmp_path / "c.npy", np.c_[POINTS, CODES])
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.update(vertices=POINTS, faces=[[0, 1, 2]], label=CODES)
    for name, labels in (("d.h5", None), ("a.npz", None), ("b.npz", None), ("c.npy", "4")):
        np.testing.assert_equal(read_scene(tmp_path / name, labels=labels).codes, CODES)
    np.savez(tmp_path / "long.npz", points=POINTS, labels=np.arange(61))
    with pytest.raises(InputError, match="has 60 points, but its field 'labels' has 61"):
        read_scene(tmp_path / "long.npz")


def test_every_point_format_gives_a_scene(tmp_path):
    points = sample_cloud()
    for path in write_all(tmp_path, points):
        scene = read_scene(path)
        np.testing.assert_allclose(scene.points[scene.valid], points, atol=1e-3, err_msg=path.name)


def test_a_column_of_labels_is_not_taken_for_a_colour(tmp_path):
    path = saved(tmp_path, "a.txt", table("{} {} {} 10 20 30 {c}"))
    for scene in (read_scene(path, labels=7), read_scene(path, columns="x,y,z,r,g,b,label")):
        np.testing.assert_equal(scene.attributes, {"colour": [[10, 20, 30]] * 60})
        np.testing.assert_equal(scene.codes, CODES)
    assert read_scene(path).codes is None


@pytest.mark.parametrize(
    ("scan", "side"),
    [
        ("velodyne/0.bin", "labels/0.label"),
        ("0.bin", "0.label"),
        ("points/a.pts", "points_label/a.seg"),
        ("a.txt", "a.LABELS"),
    ],
)
def test_labels_in_a_side_file(scan, side, tmp_path):
    scan, side = tmp_path / scan, tmp_path / side
    for path in (scan, side):
        path.parent.mkdir(exist_ok=True)
    if scan.suffix == ".bin":
        scan.write_bytes(np.c_[POINTS, np.full(60, 0.5)].astype("<f4").tobytes())
        content, cut = (CODES + (7 << 16)).astype("<u4").tobytes(), -4
    else:
        scan.write_text(rows(POINTS))
        content, cut = ("label\r\n\r\n" + "".join(f"{c}.0\r\n" for c in CODES)).encode(), -5
    side.write_bytes(content)
    np.testing.assert_equal(read_scene(scan).codes, CODES)
    side.write_bytes(content[:cut])
    with pytest.raises(InputError, match=f"has 60 points, but its label file {side.name} has 59"):
        read_scene(scan)
    assert read_scene(scan, labels=False).codes is None


@pytest.mark.parametrize(
    ("content", "labels", "cause"),
    [
        (table("{} {} {} {c} 1", "x y z label class\n"), None, "'label' and its field 'class'"),
        (table("{} {} {} {c}.5", "x y z label\n"), None, "holds 1.5 for point 1"),
        (table("{} {} {} tree", "x y z label\n"), None, "holds text"),
        (table(head="x y z label\n"), "kind", "no field 'kind'.*x, y, z, label"),
        (table(), "label", "has no header"),
        (table(), 0, "has no column 0"),
        (table(), 3, "taken for a coordinate"),
        (rows(in_degrees()), None, "degrees"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_unclear_labels_are_refused(content, labels, cause, tmp_path):
    with pytest.raises(InputError, match=rf"a\.txt: .*{cause}"):
        read_scene(saved(tmp_path, "a.txt", content), labels=labels)


@pytest.mark.parametrize("row", ["1,,3", "#N/A,2,3", "#DIV/0!,2,#VALUE!"])
def test_rows_without_a_position_or_a_label_stay(row, tmp_path):
    head = "x,y,z,label,ReturnNumber,NumberOfReturns\n"
    path = saved(tmp_path, "a.csv", table("{},{},{},{c},1,2", head) + f"{row},2,1,1\n1,2,3,,1,1\n")
    scene = read_scene(path, defaults=Conventions(up="y"))
    assert scene.valid[-3:].tolist() == [True, False, True]
    assert scene.codes[-2:].tolist() == [2, -1] and scene.points[-1].tolist() == [1, -3, 2]
    assert scene.attributes["returns"][0].tolist() == [1, 2]
    assert not read_cloud(path).attributes


def test_a_mesh_is_refused(tmp_path):
    trimesh.creation.box().export(tmp_path / "a.stl")
    with pytest.raises(InputError, match="is a mesh"):
        read_scene(tmp_path / "a.stl")


@pytest.mark.parametrize(("name", "point_format"), [("a.las", 3), ("a.laz", 3), ("a.LAZ", 8)])
def test_las_keeps_every_row_in_chunks(name, point_format, tmp_path, monkeypatch):
    monkeypatch.setattr(las_reader, "_SCENE_CHUNK_POINTS", 25)
    codes, withheld = np.r_[7, 18, CODES[2:]], np.arange(60) == 30
    returns = RETURNS * (np.arange(60) >= 25)[:, None]
    fields = {"classification": codes, "withheld": withheld, "user_data": CODES[::-1]}
    fields |= {"return_number": returns[:, 0], "number_of_returns": returns[:, 1]}
    fields |= {"intensity": 3 * CODES, "green": CODES}
    path = las(tmp_path / name, POINTS, wkt(2263), point_format=point_format, **fields)

    chunks = list(scene_chunks(path, attributes=["returns"]))
    assert [list(chunk.attributes) for chunk in chunks] == [[], ["returns"], ["returns"]]
    scene = read_scene(path)
    np.testing.assert_equal(np.concatenate([chunk.points for chunk in chunks]), scene.points)
    np.testing.assert_allclose(scene.points, POINTS * FOOT, rtol=1e-5)
    assert np.flatnonzero(~scene.valid).tolist() == [0, 1, 30] and count_rows(path) == 60
    np.testing.assert_equal((scene.codes, scene.attributes["returns"]), (codes, returns))
    cloud = read_cloud(path)
    for key in ("intensity", "colour"):
        np.testing.assert_equal(scene.attributes[key][scene.valid], cloud.attributes[key])
    assert scene.full_scales == cloud.full_scales
    np.testing.assert_equal(read_scene(path, labels="UserData", attributes=()).codes, CODES[::-1])


def test_chunks_in_degrees_share_one_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(las_reader, "_SCENE_CHUNK_POINTS", 25)
    points = read_scene(las(tmp_path / "a.laz", in_degrees(), wkt(4326))).points
    np.testing.assert_allclose(points - points[0], OBJECT - OBJECT[0], atol=2e-4)


def test_las_has_no_limit_but_must_be_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("tfrecords_tools.conventions.MAX_POINTS", 10)
    monkeypatch.setattr("tfrecords_tools.readers.MAX_FILE_BYTES", 10)
    path = las(tmp_path / "a.las", POINTS)
    assert len(read_scene(path).points) == 60
    with pytest.raises(InputError, match=r"b\.las: is cut off"):
        read_scene(saved(tmp_path, "b.las", path.read_bytes()[:-100]))


def test_a_real_tile_equals_what_laspy_reads(shared_data):
    path = shared_data / "scenes" / "aerial" / "train" / "town_77055_627755.laz"
    scene, tile = read_scene(path, attributes=["returns"]), laspy.read(path)
    np.testing.assert_equal((scene.points, scene.codes), (tile.xyz, np.array(tile.classification)))
    np.testing.assert_equal(scene.attributes["returns"][:, 1], np.array(tile.number_of_returns))
