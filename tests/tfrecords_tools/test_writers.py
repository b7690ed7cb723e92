"""Labelled copies of every format but LAS."""

import io
import os
import zipfile

import numpy as np
import pypcd4
import pytest
import trimesh

from tests.tfrecords_tools.formats import sample_cloud, saved, write_all
from tfrecords_tools import InputError
from tfrecords_tools.readers import is_cloud_file
from tfrecords_tools.readers.scenes import read_scene
from tfrecords_tools.writers import labelled_name, stored_class_names, write_labelled

NAMES = {2: "ground", 5: '=Bäume "und"\nend_header\n木', 6: "a\\b"}
CODES, ALL = np.array([2, 5, 6]), np.ones(3, bool)
CONFIDENCE = np.array([0.5, 0.25, 1], np.float16)


def label(source, codes=CODES, labelled=ALL, **options):
    target = source.parent / "out" / labelled_name(source)
    write_labelled(source, target, codes, labelled, **options)
    return target


def check_round_trip(source, folder, columns=None):
    """Labels a file, and labels the result again."""
    before = read_scene(source, columns=columns, labels=False)
    for turn, confidence in enumerate(
        [None, np.linspace(0, 1, len(before.points), dtype="f4")] * 2
    ):
        codes = np.random.default_rng(turn).choice(CODES, len(before.points))
        target = folder / str(turn) / labelled_name(source)
        write_labelled(source, target, codes, before.valid, confidence, columns, NAMES)
        after, valid = read_scene(target), before.valid
        np.testing.assert_array_equal(after.codes[valid], codes[valid], source.name)
        np.testing.assert_array_equal(after.points[valid], before.points[valid], source.name)
        assert after.attributes.keys() == before.attributes.keys(), source.name
        assert after.full_scales == before.full_scales, source.name
        for name, values in before.attributes.items():
            np.testing.assert_array_equal(after.attributes[name][valid], values[valid], source.name)
        has_place = target.suffix in (".las", ".laz", ".ply", ".pcd")
        assert stored_class_names(target) == (NAMES if has_place else {})
        source = target if turn else source


def test_every_format_and_dialect_reads_back(tmp_path):
    for source in write_all(tmp_path / "in", sample_cloud(40)):
        check_round_trip(source, tmp_path)


def test_real_files_read_back(shared_data, tmp_path):
    count = 0
    for source in [*(shared_data / "formats").iterdir(), *(shared_data / "faults").iterdir()]:
        if not is_cloud_file(source) or source.stat().st_size > 300_000:
            continue
        columns = "4,5,6" if source.name.startswith("sydney") else None
        try:
            read_scene(source, columns=columns, labels=False)
        except InputError:
            continue
        check_round_trip(source, tmp_path, columns)
        count += 1
    assert count > 25


def test_no_two_sources_get_one_name():
    names = ["a.ply", "a.e57", "a.e57.ply", "a.e57.ply.ply", "a.BIN", "a.BIN.PLY", "a.LAZ", "a.h5"]
    results = [labelled_name(f"folder/{name}") for name in names]
    assert len({result.lower() for result in results}) == len(names)
    assert results[:2] == ["a.ply", "a.e57.ply"] and "a.LAZ" in results


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            'Titel; alt\r\nX;Y;Z;Ort\r\n1,50;2;3;"a;b"\r\n\r\n4;5,0;6; Süd\r\n7;8;9,1;x',
            'Titel; alt\r\nX;Y;Z;Ort;label;confidence\r\n1,50;2;3;"a;b";2;0,5000\r\n\r\n'
            "4;5,0;6; Süd;5;0,2500\r\n7;8;9,1;x;6;1,0000",
        ),
        (
            " 1.0   2 3 # first\n# note\n4 5 6 \n7 8 1e1\n",
            "# x y z label confidence\n 1.0   2 3 2 0.5000 # first\n# note\n4 5 6 5 0.2500 \n"
            "7 8 1e1 6 1.0000\n",
        ),
        (
            "x,y,Class,z,confidence\n1,2, 9,3,0.1\n4,5,9,6,0.1\n7,8,9,0,0.1\n",
            "x,y,Class,z,confidence\n1,2, 2,3,0.5000\n4,5,5,6,0.2500\n7,8,6,0,1.0000\n",
        ),
        (
            "x y z label confidence\n1 2 3 oak 7\n4 5 6 elm 7\n7 8 0 ash 7\n",
            "x y z old_label confidence label label_confidence\n1 2 3 oak 7 2 0.5000\n"
            "4 5 6 elm 7 5 0.2500\n7 8 0 ash 7 6 1.0000\n",
        ),
        (
            "x,y,z,gt,class\n1,2,3,1,1\n4,5,6,1,0\n7,8,0,1,1\n",
            "x,y,z,old_gt,old_class,label,confidence\n1,2,3,1,1,2,0.5000\n4,5,6,1,0,5,0.2500\n"
            "7,8,0,1,1,6,1.0000\n",
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_table_keeps_its_text(tmp_path, before, after, encoding):
    target = label(saved(tmp_path, "a.txt", before.encode(encoding)), confidence=CONFIDENCE)
    assert target.read_bytes() == after.encode(encoding)
    np.testing.assert_array_equal(read_scene(target).codes, CODES)


@pytest.mark.parametrize(("column", "kept"), [("class", 9), ("other", 0)])
def test_a_row_that_is_not_labelled_keeps_its_class(tmp_path, column, kept):
    source = saved(tmp_path, "a.csv", f"x,y,z,{column}\n1,2,3,9\n4,nan,6,9\n7,8,0,9\n")
    target = label(source, labelled=read_scene(source).valid)
    assert read_scene(target).codes.tolist() == [2, kept, 6]


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_mesh_keeps_its_faces(tmp_path, encoding):
    mesh = trimesh.creation.box()
    mesh.export(tmp_path / "a.ply", encoding=encoding)
    codes = np.arange(8)
    target = label(tmp_path / "a.ply", codes, codes >= 0, class_names={1: "the end_header word"})
    copy = trimesh.load(target, process=False)
    np.testing.assert_array_equal(copy.triangles, mesh.triangles)
    np.testing.assert_array_equal(
        copy.metadata["_ply_raw"]["vertex"]["data"]["label"].ravel(), codes
    )


def test_lists_and_earlier_elements_stay_and_a_narrow_field_widens(tmp_path):
    def ply(encoding, kind, body):
        header = (
            f"ply\nformat {encoding} 1.0\nelement camera 1\nproperty uchar zoom\nelement vertex 3\n"
            "property uchar x\nproperty list uchar uchar seen\n"
            f"property {kind} Class\nproperty uchar y\nproperty uchar z\nend_header\n"
        )
        return header.encode() + body

    codes = np.array([2, 256, 6])
    old = bytes([7, 1, 0, 9, 2, 3, 4, 2, 8, 8, 9, 5, 6, 7, 1, 8, 9, 8, 0])
    new = bytes(
        [7, 1, 0, 0, 0, 0, 2, 2, 3, 4, 2, 8, 8, 0, 0, 1, 0, 5, 6, 7, 1, 8, 0, 0, 0, 6, 8, 0]
    )
    target = label(saved(tmp_path, "a.ply", ply("binary_big_endian", "uchar", old)), codes)
    assert target.read_bytes() == ply("binary_big_endian", "int", new)
    old, new = (
        b"7\n1 0 9 2 3\n4 2 8 8 9 5 6\n7 1 8 9 8 0",
        b"7\n1 0 2 2 3\n4 2 8 8 256 5 6\n7 1 8 6 8 0",
    )
    target = label(saved(tmp_path, "a.ply", ply("ascii", "uchar", old)), codes)
    assert target.read_bytes() == ply("ascii", "int", new)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_another_library_reads_an_organised_pcd(tmp_path, encoding):
    values = np.column_stack([sample_cloud(60), np.arange(60)])
    cloud = pypcd4.PointCloud.from_points(values, ("x", "y", "z", "Ring"), (*["f4"] * 3, "u2"))
    cloud.metadata.width, cloud.metadata.height = 20, 3
    cloud.save(tmp_path / "a.pcd", pypcd4.Encoding(encoding))
    codes = np.arange(60) % 7
    target = label(tmp_path / "a.pcd", codes, codes >= 0, confidence=codes / 8, class_names=NAMES)
    copy = pypcd4.PointCloud.from_path(target)
    assert copy.fields == ("x", "y", "z", "Ring", "label", "confidence")
    assert (copy.metadata.height, copy.metadata.data) == (3, pypcd4.Encoding(encoding))
    np.testing.assert_array_equal(copy.numpy(), np.column_stack([values, codes, codes / 8]))


def test_an_array_gains_names_and_keeps_its_type_and_grid(tmp_path):
    grid = np.stack([*np.mgrid[1:13, 1:11], np.ones((12, 10))], axis=2).astype("f4")
    np.save(tmp_path / "a.npy", grid)
    copy = np.load(label(tmp_path / "a.npy", np.arange(120), np.ones(120, bool)))
    assert copy.dtype == [("x", "f4"), ("y", "f4"), ("z", "f4"), ("label", "i4")]
    np.testing.assert_array_equal(copy["y"], grid[..., 1])
    np.testing.assert_array_equal(copy["label"], np.arange(120).reshape(12, 10))


def test_an_archive_keeps_its_other_arrays(tmp_path):
    notes = np.array([{"never": "loaded"}])
    np.savez(
        tmp_path / "a.npz", XYZ=sample_cloud(3), Seg=np.zeros((3, 1), "u1"), label=4, notes=notes
    )
    target = label(tmp_path / "a.npz", confidence=CONFIDENCE)
    with np.load(target) as copy:
        assert copy.files == ["XYZ", "Seg", "label", "notes", "confidence"]
        assert copy["Seg"].dtype == "u1" and copy["Seg"].tolist() == [[2], [5], [6]]
    with zipfile.ZipFile(target) as archive:
        np.save(expected := io.BytesIO(), notes)
        assert archive.read("notes.npy") == expected.getvalue()


def test_labels_inside_an_archived_array_are_replaced(tmp_path):
    points = np.rec.fromarrays([*sample_cloud(3).T, [0, 0, 0]], names="x,y,z,class")
    np.savez(tmp_path / "a.npz", points=points)
    with np.load(label(tmp_path / "a.npz")) as copy:
        assert copy.files == ["points"] and copy["points"]["class"].tolist() == [2, 5, 6]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_source_is_never_the_target(tmp_path, link):
    source = saved(tmp_path, "a.xyz", content := "1 2 3\n4 5 6\n7 8 0\n")
    target = tmp_path / "b.xyz" if link else tmp_path / "new" / ".." / "a.xyz"
    if link:
        link(source, target)
    with pytest.raises(InputError, match="would be overwritten"):
        write_labelled(source, target, CODES, ALL)
    assert source.read_text() == content


@pytest.mark.parametrize(
    ("name", "codes", "labelled", "message"),
    [
        ("b.xyz", CODES[:2], ALL[:2], "has 3 points, but there are 2 labels"),
        ("b.xyz", CODES, ALL[:2], "one value for each point"),
        ("b.xyz", CODES / 2, ALL, "must be integers"),
        ("b.laz", CODES, ALL, "is written as a .xyz file"),
        ("b.xyz/c.xyz", CODES, ALL, "cannot be written to"),
    ],
)
def test_a_refusal_leaves_the_folder_as_it_was(tmp_path, name, codes, labelled, message):
    source, earlier = (
        saved(tmp_path, "a.xyz", "1 2 3\n4 5 6\n7 8 0\n"),
        saved(tmp_path, "b.xyz", "old"),
    )
    with pytest.raises(InputError, match=message):
        write_labelled(source, tmp_path / name, codes, labelled)
    assert sorted(tmp_path.iterdir()) == [source, earlier] and earlier.read_text() == "old"
