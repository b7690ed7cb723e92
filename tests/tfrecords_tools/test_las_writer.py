"""Labelled copies of LAS and LAZ, read back with laspy."""

import io
import struct

import laspy
import lazrs
import numpy as np
import pytest

from tests.tfrecords_tools.formats import wkt
from tfrecords_tools import InputError
from tfrecords_tools.writers import check_codes, stored_class_names, write_labelled
from tfrecords_tools.writers.las import layers, points
from tfrecords_tools.writers.las.layout import LASZIP, Layout, Record

OURS = ("pc-lnl", "laszip encoded")


def random_scan(point_format, count=500, extra=(("height", "i2"),)):
    """Every bit of every point is random."""
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [0.01, 0.02, 0.001], [6e5, 7e6, 10]
    header.add_extra_dims([laspy.ExtraBytesParams(*each) for each in extra])
    header.vlrs.extend([*wkt("EPSG:2154"), laspy.VLR("vendor", 7, "notes", b"\xff\0abc")])
    scan = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(count, header=header))
    content = scan.points.array.view(np.uint8)
    content[:] = np.random.default_rng(point_format).integers(0, 256, content.shape)
    if header.version.minor == 4:
        scan.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("vendor", 8, "more", b"x" * 70_000)])
    return scan


def records(scan):
    found = [*scan.vlrs, *(scan.evlrs or [])]
    kept = [
        r for r in found if r.user_id not in OURS and (r.user_id, r.record_id) != ("LASF_Spec", 4)
    ]
    return [(r.user_id, r.record_id, r.description, r.record_data_bytes()) for r in kept]


def label_and_compare(source, target, with_confidence, field="confidence", highest=31):
    before = laspy.read(source)
    random = np.random.default_rng(0)
    codes = random.integers(0, highest + 1, len(before))
    labelled = random.random(len(before)) < 0.9
    confidence = random.random(len(before)).astype(np.float16) if with_confidence else None
    write_labelled(source, target, codes, labelled, confidence, class_names={2: "sol"})

    after = laspy.read(target)
    expected = np.where(labelled, codes, before.classification)
    np.testing.assert_array_equal(after.classification, expected)
    if with_confidence:
        np.testing.assert_array_equal(after[field], confidence * labelled)
    for name in {*before.point_format.dimension_names} - {"classification", field, "ExtraBytes"}:
        assert np.asarray(after[name]).tobytes() == np.asarray(before[name]).tobytes(), name
    assert records(after) == records(before)
    old, new = source.read_bytes(), target.read_bytes()
    assert old[:96] + old[107:227] == new[:96] + new[107:227]
    assert after.point_format.id == before.point_format.id
    assert after.header.are_points_compressed == (target.suffix == ".laz")
    assert stored_class_names(target) == {2: "sol"}
    return after


@pytest.mark.parametrize("point_format", range(11))
@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_only_the_class_changes(tmp_path, point_format, suffix):
    random_scan(point_format).write(source := tmp_path / f"a{suffix}")
    for with_confidence in (False, True):
        highest = 255 if point_format >= 6 else 31
        label_and_compare(source, tmp_path / f"b{suffix}", with_confidence, highest=highest)


@pytest.mark.parametrize(("old", "new"), [(".las", ".laz"), (".laz", ".las"), (".laz", ".laz")])
@pytest.mark.parametrize("point_format", [1, 6])
def test_a_file_of_many_chunks_is_streamed(tmp_path, monkeypatch, point_format, old, new):
    monkeypatch.setattr(layers, "_BATCH_BYTES", 1_600_000)
    monkeypatch.setattr(points, "_CHUNK_BYTES", 1_000_000)
    random_scan(point_format, 50_001).write(source := tmp_path / f"a{old}")
    label_and_compare(source, tmp_path / f"b{new}", with_confidence=True)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    ("kind", "field"), [("f4", "Confidence"), ("f8", "Confidence"), ("u1", "label_confidence")]
)
def test_an_earlier_confidence_is_replaced_if_it_is_a_fraction(tmp_path, suffix, kind, field):
    extra = [("before", "3u1"), ("Confidence", kind), ("after", "i2")]
    random_scan(7, extra=extra).write(source := tmp_path / f"a{suffix}")
    once = label_and_compare(source, tmp_path / f"b{suffix}", True, field)
    twice = label_and_compare(tmp_path / f"b{suffix}", tmp_path / f"c{suffix}", True, field)
    assert once.point_format.size == twice.point_format.size
    assert [r.user_id for r in twice.vlrs].count("pc-lnl") == 1


def test_undescribed_extra_bytes_stay_before_the_confidence(tmp_path):
    scan = random_scan(3, extra=[("a", "f8"), ("b", "i4")])
    scan.write(source := tmp_path / "a.las")
    source.write_bytes(source.read_bytes().replace(b"LASF_Spec", b"somebody\0"))
    after = label_and_compare(source, tmp_path / "b.las", with_confidence=True)
    old, new = (s.points.array.view(np.uint8).reshape(len(s), -1) for s in (scan, after))
    np.testing.assert_array_equal(new[:, 34:-4], old[:, 34:])


def test_compressed_wave_packets_have_the_version_that_laszip_knows(tmp_path):
    random_scan(4).write(source := tmp_path / "a.las")
    label_and_compare(source, target := tmp_path / "b.laz", with_confidence=False)
    assert struct.pack("<3H", 9, 29, 1) in next(Layout.read(target).contents(LASZIP))


def test_waveforms_are_found_at_their_new_place(tmp_path):
    random_scan(4).write(source := tmp_path / "a.las")
    content = bytearray(source.read_bytes())
    struct.pack_into("<Q", content, 227, len(content))
    waveforms = struct.pack("<2x16sHQ32x", b"LASF_Spec", 65535, 5) + b"waves"
    source.write_bytes(content + waveforms)
    after = label_and_compare(source, target := tmp_path / "b.las", with_confidence=True)
    assert target.read_bytes()[after.header.start_of_waveform_data_packet_record :] == waveforms


@pytest.mark.parametrize(("point_format", "code"), [(3, 32), (6, 256), (6, -1)])
def test_a_code_that_does_not_fit_is_refused(tmp_path, point_format, code):
    random_scan(point_format, 2).write(source := tmp_path / "a.las")
    check_codes(source, [0, 31])
    with pytest.raises(InputError, match=f"point format {point_format} .* not {code};"):
        check_codes(source, [2, code])
    with pytest.raises(InputError, match=f"not {code};"):
        write_labelled(source, tmp_path / "b.las", np.array([2, code]), np.array([True, True]))
    write_labelled(source, tmp_path / "b.las", np.array([2, code]), np.array([True, False]))


def test_a_cut_off_file_leaves_nothing(tmp_path):
    random_scan(1).write(source := tmp_path / "a.laz")
    source.write_bytes(source.read_bytes()[:-2000])
    with pytest.raises(InputError, match="cut off"):
        write_labelled(source, tmp_path / "b.laz", np.ones(500, int), np.ones(500, bool))
    assert list(tmp_path.iterdir()) == [source]


def test_the_index_of_a_replaced_file_goes_with_it(tmp_path):
    random_scan(1).write(source := tmp_path / "a.las")
    for name, stays in (("b", False), ("a", True)):
        (tmp_path / f"{name}.laz").touch()
        (tmp_path / f"{name}.lax").touch()
        label_and_compare(source, tmp_path / f"{name}.laz", with_confidence=False)
        assert (tmp_path / f"{name}.lax").exists() == stays


def write_copc(path):
    """A root node, and a child on a page in a record of its own."""
    scan = random_scan(6)
    scan.write(plain := path.with_name("plain.las"))
    layout, laszip = Layout.read(plain), lazrs.LazVlr.new_for_compression(6, 2, True)
    layout.records.insert(0, Record(b"copc", 1, bytes(160)))
    layout.set_compression(bytes(laszip.record_data()))
    layout.write_head(file := io.BytesIO())
    compressor = lazrs.ParLasZipCompressor(file, laszip)
    compressor.compress_chunks([part.view(np.uint8) for part in np.split(scan.points.array, [200])])
    compressor.done()
    page, start = file.seek(0, 2) + 60, file.seek(layout["points_start"]) + 8
    (_, first), (_, second), *_ = lazrs.read_chunk_table(file, laszip)
    entries = [(0, start, first, 200), (1, page + 64 + 60, 32, -1), (1, start + first, second, 300)]
    hierarchy = b"".join(struct.pack("<i12xQii", *entry) for entry in entries)
    layout.extended[:0] = [Record(b"copc", 1000, part) for part in (hierarchy[:64], hierarchy[64:])]
    layout.put((b"copc", 1), struct.pack("<5d2Q104x", 0, 0, 0, 1e9, 1, page, 64))
    layout.write_tail(file)
    path.write_bytes(file.getvalue())
    return path


@pytest.mark.parametrize("name", ["b.copc.laz", "b.laz"])
def test_copc_has_a_true_index_or_none(tmp_path, name):
    source, target = write_copc(tmp_path / "a.copc.laz"), tmp_path / name
    codes = np.arange(500) % 100
    write_labelled(source, target, codes, codes >= 0, codes / 128, class_names={2: "sol"})
    after = laspy.read(target)
    np.testing.assert_array_equal(after.classification, codes)
    np.testing.assert_array_equal(after.X, laspy.read(source).X)
    if name == "b.laz":
        assert "copc" not in [record.user_id for record in [*after.vlrs, *after.evlrs]]
        return
    with laspy.CopcReader.open(target) as reader:
        np.testing.assert_array_equal(reader.query(level=1).classification, codes[200:])
        np.testing.assert_array_equal(reader.query(level=0).confidence, codes[:200] / 128)


@pytest.mark.parametrize(
    "name",
    [
        "formats/laspy_1_4_w_evlr.laz",
        "formats/laspy_simple.laz",
        "formats/laspy_test1_4.las",
        "scenes/aerial/train/coast.laz",
        "scenes/aerial/train/country_3.laz",
    ],
)
def test_real_files_keep_all_else(shared_data, tmp_path, name):
    label_and_compare(shared_data / name, tmp_path / name, with_confidence=True)
