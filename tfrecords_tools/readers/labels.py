"""Finds the class codes of a scene's points: in a field of its file, or in a file beside it."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import open_text
from tfrecords_tools.readers.columns import plain
from tfrecords_tools.readers.dialect import COMMENTS, is_number

NO_CODE = -1
"""The code of a point whose label is an empty cell or NaN."""

_LABEL_NAME = re.compile(
    r"(scalar)?(labels?|class(es|ification)?|category|semantics?|seg|segment|gt|groundtruth"
    r"|(sem|semantic|seg|class|gt)(labels?|class|seg|gt))(ids?|codes?)?"
)
_SIDE_FILES = {".label": "labels", ".seg": "points_label", ".labels": "labels"}
"""SemanticKITTI's, ShapeNetPart's and Semantic3D's suffix, and the folder that may hold it."""

SIDE_SUFFIXES = tuple(_SIDE_FILES)


def label_places(names: Sequence[str], labels: str | None) -> list[int]:
    """The place of the field that `labels` gives or, without it, of each that is named as one."""
    if labels is None:
        return [i for i, name in enumerate(names) if _LABEL_NAME.fullmatch(plain(name))]
    if labels.strip().isdecimal():
        if not 1 <= int(labels) <= len(names):
            raise InputError(
                f"has no column {labels}: --labels counts its {len(names)} columns from 1"
            )
        return [int(labels) - 1]
    wanted = plain(labels)
    for form in (wanted, f"scalar{wanted}"):  # CloudCompare adds this prefix in PLY.
        if form and (places := [i for i, name in enumerate(names) if plain(name) == form]):
            return places
    if any(names):
        raise InputError(
            f"has no field {labels!r}; --labels takes one of {', '.join(filter(None, names))}"
        )
    raise InputError(
        f"has no header to find {labels!r} in; give --labels the column's number, counted from 1"
    )


def as_codes(values: np.ndarray | None, name: str, count: int) -> np.ndarray:
    """A field's values as `count` integers. `None` stands for a column of text."""
    if values is None or values.dtype.kind not in "biuf":
        raise InputError(
            f"its {name} holds text, but labels must be whole numbers; number the classes, and "
            "name them in a classes.toml"
        )
    if values.size != count:
        raise InputError(f"has {count:,} points, but its {name} has {values.size:,} labels")
    values = values.reshape(count)
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    values = np.where(np.isnan(values), NO_CODE, values)
    if (wrong := np.flatnonzero((values != np.round(values)) | (np.abs(values) > 2.0**62))).size:
        raise InputError(
            f"its {name} holds {values[wrong[0]]:g} for point {wrong[0] + 1:,}, but labels must "
            "be whole numbers; name the right field with --labels"
        )
    return values.astype(np.int64)


def side_files(path: Path) -> list[Path]:
    """The files of labels that belong to a scan."""
    found = []
    for suffix, folder in _SIDE_FILES.items():
        places = (path.parent, path.absolute().parent.parent / folder)
        names = (path.stem + suffix, path.stem + suffix.upper())
        candidates = (place / name for place in places for name in names)
        if side := next((file for file in candidates if file.is_file()), None):
            found.append(side)
    return found


def read_side_file(side: Path, count: int) -> np.ndarray:
    """The codes of `count` points, from SemanticKITTI's binary file or from a number a line."""
    with as_input_error(f"its label file {side.name}", "cannot be read"):
        if side.suffix.lower() == ".label" and b"\0" in (content := side.read_bytes()):
            if len(content) % 4:
                raise InputError("is cut off: it does not hold whole 32-bit labels")
            # The upper half numbers the instances.
            values = np.frombuffer(content, "<u4") & 0xFFFF
        else:
            values = _read_lines(side)
    return as_codes(values, f"label file {side.name}", count)


def _read_lines(path: Path) -> np.ndarray:
    """A number from each line, below any titles. Empty lines and comments do not count."""
    values: list[float] = []
    known: dict[str, float] = {}
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line not in known:
                cell = line.strip(' \t\n\x1a",;\xa0')
                if not is_number(cell):
                    if values and cell and not cell.startswith(COMMENTS):
                        raise InputError(f"line {number}: {cell[:40]!r} is not one number")
                    continue
                known[line] = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
            values.append(known[line])
    return np.array(values)
