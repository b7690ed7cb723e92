import csv
import io
import json
import re

import laspy
import numpy as np
import pyproj
import pytest

import pc_lnl
from pc_lnl.cli.options import given_settings
from pc_lnl.cli.parser import parse
from tests.helpers import blob, python, write_folder
from tfrecords_tools.datasets.solids import sample_solid


def test_help_imports_nothing_heavy():
    process = python("-X", "importtime", "-m", "pc_lnl", "train", "--help")
    assert "[32; paper, dgcnn: 12; pyramid: 4]" in " ".join(process.stdout.split())
    assert "[20; accurate: 16; pyramid: 10]" in " ".join(process.stdout.split())
    assert not {"tensorflow", "keras", "numpy"} & set(process.stderr.split())


@pytest.mark.slow
def test_the_demo_runs_without_library_noise(tmp_path):
    process = python("-m", "pc_lnl", "demo", "--out", tmp_path)
    assert float(process.stdout.split("OA ")[2].split("%")[0]) > 90
    assert float(process.stdout.split("mIoU ")[1].split("%")[0]) > 75
    assert (tmp_path / "town" / "map.png").exists()
    assert process.stdout.count(".npy") == 6
    messages = process.stderr.splitlines()
    assert any(" on the CPU" in line or " on the GPU" in line for line in messages)
    assert any(line.endswith(" left") and "mAcc" in line for line in messages)
    assert {line.split()[0] for line in messages} <= set(
        "classifying labelling converting building training epoch next,".split()
    )
    for name in ("chair", "table", "bookshelf"):
        assert re.search(rf"{name}\.off +{name} ", process.stdout)


def test_flags_become_settings():
    flags = "train d --out r --up -z --no-non-local --attributes normals,colour --learning-rate 0.5"
    assert given_settings(parse(flags.split())) == {
        "up": "-z",
        "non_local": False,
        "attributes": ["normals", "colour"],
        "learning_rate": 0.5,
    }


@pytest.mark.slow
def test_convert_train_evaluate(cli, tmp_path):
    source = write_folder(tmp_path / "source", [f"{c}/{i}.xyz" for c in "ab" for i in range(5)])
    assert "2 classes; 8 train, 2 test" in cli("convert", source, "--out", tmp_path / "data").out
    config = tmp_path / "small.toml"
    config.write_text(
        'model = "dgcnn"\nnum_points = 16\nk = 2\nnum_blocks = 1\nwidth = 0.1\nepochs = 9'
    )
    trained = cli("train", source, "--out", source / "run", "--config", config, "--epochs", 2)
    assert "holding out 2 of 10" in trained.err and "epoch 2/2" in trained.err
    scored = cli("evaluate", source / "run", source, "--json")
    assert json.loads(scored.out).keys() >= {"oa", "macc", "weighted_f1"}
    assert json.loads(scored.out)["count"] == 2
    assert "the 2 of 10 clouds" in scored.err


def test_predict_answers_for_good_files_and_reports_the_rest(cli, run, tmp_path):
    (tmp_path / "deep").mkdir()
    np.save(tmp_path / "deep" / "ring [1].npy", sample_solid("torus", 900).points)
    np.savetxt(tmp_path / "ball.xyz", sample_solid("sphere", 900).points)
    (tmp_path / "empty.ply").touch()
    result = cli("predict", tmp_path, "gone.xyz", "--model", run, "--format", "json", status=1)
    answers = json.loads(result.out)
    assert [(a["label"], len(a["top"])) for a in answers] == [("sphere", 3), ("torus", 3)]
    assert result.err.splitlines() == [
        "error: gone.xyz: no such file",
        f"error: {tmp_path / 'empty.ply'}: is empty",
    ]
    table = cli("predict", tmp_path / "**" / "*.npy", "--model", run, "--min-probability", 1).out
    assert "ring [1].npy  unknown" in table and "torus" in table


def test_names_stay_text(cli, classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"{sign}SUM({i})" for i, sign in enumerate("=+-@==")]
    pc_lnl.Classifier(classifier.model, names, classifier.preparation).save("m.keras")
    np.save('=A1,"b"\x1b[2J.npy', blob(0))
    out = cli("predict", "*.npy", "--model", "m.keras", "--format", "csv", "--top", 9).out
    (row,) = csv.DictReader(io.StringIO(out))
    assert row["file"] == '\'=A1,"b"\\x1b[2J.npy'
    assert sorted(row[f"class_{i}"] for i in range(1, 7)) == sorted(f"'{name}" for name in names)


def test_inspect(cli, tmp_path):
    source = write_folder(
        tmp_path / "s", [f"{c}/{i}.npy" for c in ("$\\a{$", "椅") for i in range(5)]
    )
    np.save(source / "椅" / "twin.npy", blob(0))
    (source / "椅" / "empty.xyz").touch()
    facts = json.loads(cli("inspect", source, "--json", "--picture", tmp_path / "p.png").out)
    assert (facts["clouds"], sum(facts["classes"]["椅"].values())) == (11, 6)
    assert all(
        word in str(facts["problems"]) for word in ("is empty", "different labels", "fewer than 10")
    )
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "problem:" in cli("inspect", source).out

    np.savetxt(tmp_path / "one.csv", np.vstack([blob(0, 999), [500, 0, 0]]), delimiter=",")
    facts = json.loads(cli("inspect", tmp_path / "one.csv", "--json", "--up", "-y").out)
    assert (facts["points"], facts["max"][0], facts["up"]) == (1000, 500, "-y")
    assert "far points" in facts["problems"][0]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train nowhere --out r", "no such file, folder or built-in data set"),
        ("train shapes --out r --epochs 0", "epochs must be from 1"),
        ("train shapes --out r --model pointnet", "one of fast, accurate, paper, dgcnn"),
        ("train shapes --out r --attributes colour", "have no colour"),
        ("train shapes --out r --folds 1", "folds must be from 2"),
        ("train shapes --out r --config none.toml", "none.toml"),
        ("train shapes", "--out"),
        ("train shapes --out r --init nowhere", "no model here"),
        ("train shapes --out r --replicas 0", "replicas must be from 1"),
        ("tune shapes --out r --k 8,0", "k must be from 1"),
        ("tune shapes --out r --k 8,many", "--k"),
        ("tune shapes --out r --method draws", "one of hyperband"),
        ("tune shapes --out r --validation-share 0", "needs validation clouds"),
        ("evaluate nowhere shapes --votes 0", "votes must be from 1"),
        ("evaluate nowhere shapes", "no model here"),
        ("export nowhere --out e", "no model here"),
        ("predict a.xyz --model m --up north", "up must be one of"),
        ("convert . --out d", "no class folders"),
    ],
)
def test_a_mistake_gives_one_line_and_leaves_nothing(command, cause, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli(*command.split(), status=1)
    last = result.err.splitlines()[-1]
    assert last.startswith("error: ") and cause in last
    assert (result.out, list(tmp_path.iterdir())) == ("", [])


def test_predict_gives_each_objects_place_in_its_files_own_system(cli, tmp_path):
    points = np.round(blob(0), 3)
    np.save(tmp_path / "a.npy", points * 1e-7)
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.001), np.array([2e6, 7e5, 0])
    header.add_crs(pyproj.CRS.from_epsg(2263))  # in feet
    scan = laspy.LasData(header)
    scan.xyz = points + header.offsets
    scan.write(tmp_path / "b.las")
    answers = json.loads(cli("predict", tmp_path, "--up", "-y", "--format", "json").out)
    rows = csv.DictReader(io.StringIO(cli("predict", tmp_path, "--format", "csv").out))
    for answer, row, own in zip(answers, rows, (points * 1e-7, scan.xyz), strict=True):
        low, high = own.min(axis=0), own.max(axis=0)
        expected = [*(low + high) / 2, *low, *high]
        assert [*answer["centre"], *answer["box"]["min"], *answer["box"]["max"]] == expected
        assert [float(x) for x in list(row.values())[-10:-1]] == expected
