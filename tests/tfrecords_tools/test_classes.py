import numpy as np
import pytest

from tests.tfrecords_tools.formats import saved
from tfrecords_tools import Classes, InputError

CLASSES = Classes(("ground", "forêt"), ((2,), (5, 4, 3)))
TEXT = 'ground = 2\n"forêt" = [5, 4, 3]  # the first is written\n'


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        f"[classes]\n\n{TEXT}",
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("cp1252"),
    ],
)
def test_a_file_as_people_save_it(content, tmp_path):
    assert Classes.read(saved(tmp_path, "classes.toml", content)) == CLASSES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = [1, 2]\nb = [2]", "code 2 is in both 'a' and 'b'"),
        ("# nothing", "has no classes"),
        ("a = []", "'a' has no codes"),
        ('a = "2"', "codes of 'a' must be whole numbers, not '2'"),
        ("a = [2.5]", "must be whole numbers"),
        ("a = true", "must be whole numbers"),
        ('2 = "ground"', "such as: vegetation = "),
        ("low vegetation = 3", "is not TOML.*line 1.*in quotes"),
    ],
)
def test_a_wrong_file_is_refused(text, cause, tmp_path):
    with pytest.raises(InputError, match=rf"classes\.toml: .*{cause}"):
        Classes.read(saved(tmp_path, "classes.toml", text))


def test_codes_become_labels():
    labels = CLASSES.labels(np.array([2, 3, 5, 0, 6, -1, 2**40]))
    assert labels.dtype == np.int32 and labels.tolist() == [0, 1, 1, -1, -1, -1, -1]
    assert CLASSES.labels([]).shape == (0,)
    assert Classes(["ground", "forêt"], [[2], [5, 4, 3]]) == CLASSES


def test_each_code_as_a_class():
    assert Classes.of_codes([64, 2, 6, 2], asprs=True).names == ("ground", "building", "64")
    assert Classes.of_codes({6, 2}, asprs=False) == Classes(("2", "6"), ((2,), (6,)))
