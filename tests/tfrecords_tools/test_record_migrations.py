"""Records and fingerprints of formats 1 and 2. The fingerprints are those that their code gave."""

import json

import numpy as np
import pytest
import trimesh

from tests.helpers import blob, write_folder
from tfrecords_tools import InputError, convert, open_data
from tfrecords_tools.conventions import Conventions
from tfrecords_tools.records import migrations
from tfrecords_tools.records.seen import Seen
from tfrecords_tools.sources import find_source

UNSPLIT = [f"{c}/{i}.npy" for c in "ab" for i in range(10)]
SPLIT = [f"{s}/{c}/{i}.npy" for s in ("test", "train") for c in "ab" for i in range(3)]


def with_a_copy(root, names):
    np.save((write_folder(root, names) / names[-1]).with_name("copy.npy"), blob(0))
    return root


def as_format_1(source, out, up):
    """The shards of both formats are alike."""
    index = convert(source, out, up).path / "index.json"
    stored = json.loads(index.read_bytes())
    keys = ("class_names", "up", "columns", "test_was_cut", "skipped")
    old = {key: stored[key] for key in keys} | {"clouds": [line[:8] for line in stored["clouds"]]}
    stamp = migrations.source_stamp(find_source(source, up))
    index.write_text(json.dumps({"format_version": 1, **old, "source_stamp": stamp}))
    return out


@pytest.mark.parametrize(
    ("names", "fingerprint"), [(UNSPLIT, "02ad06b529d35817"), (SPLIT, "c1c83f50de15263a")]
)
def test_a_source_matches_its_fingerprint_of_format_1(names, fingerprint, tmp_path):
    records = open_data(with_a_copy(tmp_path, names), "y")
    assert records.matches(fingerprint) and records.matches(records.fingerprint())
    assert not open_data(tmp_path, "x").matches(fingerprint)


@pytest.mark.parametrize(
    ("names", "fingerprint"), [(UNSPLIT, "be3820f1e3966ccd"), (SPLIT, "138b77899ac95ec5")]
)
def test_format_2_opens_as_objects_and_is_up_to_date(names, fingerprint, tmp_path):
    source = with_a_copy(tmp_path / "source", names)
    current = convert(source, tmp_path / "data", "y")
    index = current.path / "index.json"
    stored = json.loads(index.read_bytes())
    assert (stored["format_version"], current.fingerprint()) == (3, fingerprint)
    for key in ("task", "class_codes", "label_field"):
        del stored[key]
    stored["source_stamp"] = find_source(source, "y").stamp((2, "y", None, (), None))
    stored["clouds"] = [line[:10] for line in stored["clouds"]]
    index.write_text(json.dumps(stored | {"format_version": 2}))
    assert convert(source, current.path, "y") == current and current.task == "classification"


def test_format_1_opens_unchanged_and_finds_copies(tmp_path):
    source = with_a_copy(tmp_path / "source", SPLIT)
    out = as_format_1(source, tmp_path / "data", "y")
    before = {path: path.read_bytes() for path in out.iterdir()}
    records = convert(source, out, "y")
    assert records == open_data(out) and records.matches("c1c83f50de15263a")
    assert [cloud.split for cloud in records.clouds] == ["test"] * 6 + ["train"] * 6
    (tmp_path / "again" / "a").mkdir(parents=True)
    for seed in (0, 6):
        np.savetxt(tmp_path / "again" / "a" / f"{seed}.xyz", blob(seed), "%.3f")
    seen = Seen.of(records, records.rows("train"))
    assert seen.mask(open_data(tmp_path / "again")).tolist() == [False, True]
    assert {path: path.read_bytes() for path in out.iterdir()} == before

    (out / "clouds-test.tfrecord-00000").unlink()
    with pytest.raises(InputError, match="is damaged"):
        convert(source, out, "y")


def test_format_1_read_glb_with_the_up_axis_of_all_files(tmp_path):
    (tmp_path / "source" / "a").mkdir(parents=True)
    trimesh.creation.box().export(tmp_path / "source" / "a" / "0.glb")
    out = as_format_1(tmp_path / "source", tmp_path / "data", "z")
    assert convert(tmp_path / "source", out, "z").conventions == Conventions("z", None, ("gltf",))
    with pytest.raises(InputError, match="other data or options"):
        convert(tmp_path / "source", out)
