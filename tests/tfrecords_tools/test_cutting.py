import csv
import logging
from concurrent.futures import ThreadPoolExecutor

import laspy
import numpy as np
import pyproj
import pytest
from scipy import ndimage

from tests.tfrecords_tools.formats import wkt
from tfrecords_tools import InputError
from tfrecords_tools.classes import Classes
from tfrecords_tools.cutting import TABLE, cut
from tfrecords_tools.cutting.components import components, spacing
from tfrecords_tools.datasets.town import write_town
from tfrecords_tools.readers.scenes import read_scene
from tfrecords_tools.sources import find_source
from tfrecords_tools.writers import write_labelled
from tfrecords_tools.writers.las import points as las_points

CUBE = np.mgrid[:4, :4, :4].reshape(3, -1).T / 4


def write_cubes(path, codes=(2, 5, 6, 6), crs=None, point_format=3):
    """A cube of 64 points for each code, 10 units apart, with their rows mixed."""
    path.parent.mkdir(exist_ok=True)
    points = np.vstack([CUBE + np.array([1000 + 10 * i, 2000, 5]) for i in range(len(codes))])
    table = np.random.default_rng(0).permutation(np.column_stack([points, np.repeat(codes, 64)]))
    if path.suffix not in (".las", ".laz"):
        np.savetxt(path, table, "%.2f", header="x y z label")
        return path
    scan = laspy.create(point_format=point_format)
    scan.add_extra_dim(laspy.ExtraBytesParams("row", "u4"))
    scan.vlrs.extend(wkt(crs) if crs else [])
    scan.xyz, scan.classification = table[:, :3], table[:, 3].astype(int)
    scan.row = np.arange(len(table))
    scan.return_number = 1 + scan.row % 2
    scan.write(path)
    return path


def table(out):
    with (out / TABLE).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def listed_files(out):
    """The table's files, which must be exactly those in the class folders."""
    files = sorted(row["file"] for row in table(out))
    assert files == sorted(path.relative_to(out).as_posix() for path in out.glob("*/*"))
    return files


def test_objects_are_those_of_a_dense_grid():
    random = np.random.default_rng(0)
    grid = random.random((20, 15, 10)) < 0.08
    grid[0, 0, 0] = True
    cells = random.permutation(np.argwhere(grid).repeat(2, axis=0))
    expected = ndimage.label(grid, np.ones((3, 3, 3)))[0][tuple(cells.T)]
    found = components(cells * 0.5 - 3, gap=0.5)
    assert len({*found}) == len({*expected}) == len({*zip(found, expected, strict=True)}) > 20


def test_a_large_scene_has_the_spacing_of_a_part():
    points = np.random.default_rng(0).random((400_000, 3)) * [200, 200, 0]
    assert spacing(points) == pytest.approx(spacing(points[points[:, 0] < 10]), rel=0.05)


def test_a_town_falls_into_houses_and_trees(tmp_path, caplog):
    source = write_town(tmp_path / "town.laz", seed=0)
    with caplog.at_level(logging.INFO):
        pieces = cut(source, tmp_path / "out")
    assert "not cutting unclassified, ground" in caplog.text
    houses = [piece for piece in pieces if piece.class_name == "building"]
    assert 3 <= len(houses) <= 9 and houses[0].file.name == "town_0001.laz"
    assert houses[0].count == max(house.count for house in houses)
    assert all(np.subtract(piece.high, piece.low)[:2].max() < 25 for piece in pieces)
    assert sum(p.count for p in pieces) > 0.95 * np.isin(read_scene(source).codes, (5, 6)).sum()
    entries = find_source(tmp_path / "out").entries
    assert sorted(entry.label for entry in entries) == sorted(p.class_name for p in pieces)


@pytest.mark.parametrize(("name", "point_format"), [("a.las", 3), ("a.copc.laz", 7)])
def test_las_pieces_keep_their_fields_and_units(tmp_path, monkeypatch, name, point_format):
    monkeypatch.setattr(las_points, "_CHUNK_BYTES", 3000)
    source = write_cubes(tmp_path / name, crs="EPSG:2263", point_format=point_format)
    whole, out = laspy.read(source), tmp_path / "out"
    pieces = cut(source, out)
    assert [piece.file.name for piece in pieces] == [f"a_000{i}{source.suffix}" for i in (1, 1, 2)]
    for piece, row, x in zip(pieces, table(out), (1010, 1020, 1030), strict=True):
        scan = laspy.read(piece.file)
        np.testing.assert_array_equal(scan.points.array, whole.points.array[np.sort(scan.row)])
        assert scan.header.parse_crs().to_epsg() == 2263
        assert scan.header.number_of_points_by_return[1] == (scan.row % 2).sum()
        assert (*scan.header.mins, *scan.header.maxs) == (*piece.low, *piece.high)
        assert piece.centre == (x + 0.375, 2000.375, 5.375)
        assert [row[k] for k in ("x", "max_z", "points")] == [f"{x}.375", "5.75", "64"]
        assert (out / row["file"], row["crs"]) == (piece.file, "EPSG:2263")
    assert pyproj.CRS((out / TABLE).with_suffix(".prj").read_text()).to_epsg() == 2263
    types = (out / TABLE).with_suffix(".csvt").read_text().split(",")
    assert dict(zip(row, types, strict=True))["y"] == "CoordY"


def test_withheld_points_are_in_no_piece(tmp_path):
    scan = laspy.read(source := write_cubes(tmp_path / "a.las", [6]))
    scan.withheld = scan.row < 4
    scan.write(source)
    assert [piece.count for piece in cut(source, tmp_path / "out")] == [60]


def test_other_formats_give_upright_ply_and_a_table_in_their_own_axes(tmp_path):
    (tmp_path / "classes.toml").write_text("Ground = [2]\nthing = [6, 5]")
    source = write_cubes(tmp_path / "a.txt", [2, 5, 6, 99])
    pieces = cut(source, tmp_path / "out", classes=tmp_path / "classes.toml", up="y", gap=20)
    assert listed_files(tmp_path / "out") == ["thing/a_0001.ply"]
    assert pieces[0].low == (1010, 2000, 5)
    piece = read_scene(pieces[0].file)
    assert piece.points[:, 2].min() == 2000 and set(piece.codes) == {5, 6}


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        (" High_Vegetation, 2,", {"ground", "high vegetation"}),
        (["BUILDING"], {"building"}),
        ([6], {"building"}),
    ],
)
def test_only_takes_names_or_codes(tmp_path, only, expected):
    pieces = cut(write_cubes(tmp_path / "a.las"), tmp_path / "out", only)
    assert {piece.class_name for piece in pieces} == expected


def test_stored_class_names_stay_text(tmp_path):
    names = {1: "../up", 2: "=1+1", 3: "a/b", 4: "A:B", 5: '木, "x"', 6: "NUL", 8: ".."}
    source, out = write_cubes(tmp_path / "a.las", list(names)), tmp_path / "out"
    scene = read_scene(source)
    write_labelled(source, tmp_path / "=b.las", scene.codes, scene.valid, class_names=names)
    for _ in range(2):
        pieces = cut(tmp_path / "=b.las", out)
    assert [piece.class_name for piece in pieces] == list(names.values())
    assert {piece.file.parent.parent for piece in pieces} == {out}
    assert len(listed_files(out)) == len({p.file.parent.name.lower() for p in pieces}) == 7
    assert not any(cell.startswith("=") for row in table(out) for cell in row.values())
    assert table(out)[4]["class"] == names[5]
    assert len(find_source(out).entries) == 7


def test_a_repeat_replaces_only_its_own_pieces(tmp_path):
    out, first, second = tmp_path / "out", tmp_path / "1" / "a.las", tmp_path / "2" / "a.las"
    cut(write_cubes(first), out)
    cut(write_cubes(second, [6]), out)
    cut(first, out, only="ground")
    before = listed_files(out)
    assert len(before) == 5 and "building/a_0003.las" in before
    cut(first, out)
    assert listed_files(out) == before
    cut(write_cubes(first, [2, 6]), out)
    assert listed_files(out) == ["building/a_0001.las", "building/a_0003.las", "ground/a_0001.las"]
    assert cut(write_cubes(first, [2]), out) == [] and len(listed_files(out)) == 2
    assert not (out / "high vegetation").exists()


def test_a_users_files_and_columns_stay(tmp_path):
    source, out = write_cubes(tmp_path / "a.las", [6]), tmp_path / "out"
    (out / "building").mkdir(parents=True)
    (mine := out / "building" / "a_0001.las").write_text("mine")
    cut(source, out)
    header, row = (out / TABLE).read_text("utf-8-sig").splitlines()
    edited, other = row.replace("building/a_0002.las", "../a.las"), row.replace("../a", "../b")
    (out / TABLE).write_text(f"{header},note\n{edited},\n{other},checked\n")
    cut(source, out)
    assert mine.read_text() == "mine" and source.exists()
    assert [row["note"] for row in table(out)] == ["checked", ""]
    (out / TABLE).write_text("my;own;table\n")
    with pytest.raises(InputError, match="move that file away"):
        cut(source, out)


def test_tiles_can_be_cut_at_once(tmp_path):
    tiles = [write_cubes(tmp_path / f"{i}.laz") for i in range(4)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda tile: cut(tile, tmp_path / "out"), tiles))
    assert len(listed_files(tmp_path / "out")) == 12


def test_mixed_coordinate_systems_leave_no_prj(tmp_path, caplog):
    for code in (2154, 28992):
        cut(write_cubes(tmp_path / f"{code}.las", crs=f"EPSG:{code}"), tmp_path / "out")
    assert "mixes the coordinate systems" in caplog.text and not [*tmp_path.glob("out/*.prj")]


@pytest.mark.parametrize(
    ("codes", "options", "message"),
    [
        ((2, 6), {"only": "tree"}, r"no class 'tree'; --only takes 'ground' \(2\), 'building'"),
        ((0, 1), {}, "no labelled points; label it with pc-lnl segment"),
        ((2, 6), {"classes": Classes(("pole",), ((40,),))}, "check --classes"),
        ((6,), {"gap": 0}, "above 0"),
        ((6,), {"gap": 1e-9}, "give a larger --gap"),
        ((6,), {"min_points": 0}, "at least 2"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(tmp_path, codes, options, message):
    with pytest.raises(InputError, match=message):
        cut(write_cubes(tmp_path / "a.las", codes), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_file_without_labels_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", CUBE)
    with pytest.raises(InputError, match="has no labels; label it with pc-lnl segment"):
        cut(tmp_path / "a.npy", tmp_path / "out")


def test_a_real_tile(shared_data, tmp_path):
    aerial = shared_data / "scenes" / "aerial"
    tile = aerial / "test" / "town_77060_627760.laz"
    pieces = cut(tile, tmp_path, "building", aerial / "classes.toml")
    assert sum(piece.count for piece in pieces) > 0.95 * (read_scene(tile).codes == 6).sum()
    assert len(listed_files(tmp_path)) < 15 and table(tmp_path)[0]["crs"] == "EPSG:2154"
