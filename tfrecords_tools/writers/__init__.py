"""Writes a file again with a class for each point. A module per family of formats."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import PathLike, atomic
from tfrecords_tools.readers import SUFFIXES, reading
from tfrecords_tools.readers.scenes import is_las
from tfrecords_tools.writers.labels import Labels

_MODULES = {
    **dict.fromkeys([".xyz", ".txt", ".csv", ".tsv", ".asc", ".pts"], "text"),
    **dict.fromkeys([".las", ".laz"], "las"),
    **dict.fromkeys([".npy", ".npz"], "npy"),
    ".ply": "ply",
    ".pcd": "pcd",
}
"""The formats that can gain a field. The others are converted."""


def labelled_name(source: PathLike) -> str:
    """The file's own name, with `.ply` added if its format cannot gain a field.

    No two names give the same result: `scan.e57` gives `scan.e57.ply`, so that one gains a suffix
    too.

    >>> tfrecords_tools.labelled_name("scans/hall.e57")
    """
    name = base = Path(Path(source).name)
    while base.suffix.lower() == ".ply":
        base = Path(base.stem)
    is_converted = base.suffix.lower() in SUFFIXES - _MODULES.keys()
    return f"{name}.ply" if is_converted else str(name)


def check_codes(source: PathLike, codes: ArrayLike) -> None:
    """Refuses codes that the labelled copy of `source` could not hold. It reads only a header."""
    source, codes = Path(source), np.asarray(codes)
    with reading(source, streamed=is_las(source)):
        if is_las(source):
            _writer(source).check_range(source, codes.min(initial=0), codes.max(initial=0))


def write_labelled(
    source: PathLike,
    target: PathLike,
    codes: np.ndarray,
    labelled: np.ndarray,
    confidence: np.ndarray | None = None,
    columns: str | None = None,
    class_names: Mapping[int, str] | None = None,
) -> None:
    """Writes a copy of `source` in which each point has its class. It appears whole or not at all.

    >>> tfrecords_tools.write_labelled("tile.laz", "out/tile.laz", codes, scene.valid)

    Args:
        source: a file that `read_scene` reads.
        target: a file with the suffix of `labelled_name`. LAS may become LAZ, and the reverse.
        codes: `(n,)` integers, one for each row of the file.
        labelled: `(n,)` booleans. A row with false keeps its class, or gets 0 if it had none.
        confidence: `(n,)` values from 0 to 1, to be stored as one more field.
        columns: where a table or array keeps its coordinates, as for `read_scene`.
        class_names: by code. LAS, PLY and PCD store them, for `stored_class_names`.

    Raises:
        InputError: with the file's name and what is wrong.
    """
    source, target = Path(source), Path(target)
    labels = Labels(codes, labelled, confidence, class_names or {})
    check_codes(source, [f(codes, where=labelled, initial=0) for f in (np.min, np.max)])
    with as_input_error(source, f"cannot be written to {target} with its labels"):
        _check_target(source, target)
        replaces = target.exists()
        with atomic(target) as draft, np.errstate(all="ignore"):
            _writer(source).write(source, draft, labels, columns)
        # LAStools trusts a spatial index beside the file, though it was made for the old one.
        index = target.with_suffix(".lax")
        if replaces and is_las(target) and not _is_same(index, source.with_suffix(".lax")):
            index.unlink(missing_ok=True)


def stored_class_names(path: PathLike) -> dict[int, str]:
    """The `class_names` that `write_labelled` stored in a file, if any."""
    path = Path(path)
    with reading(path, streamed=is_las(path)):
        read = getattr(_writer(path), "class_names", None)
        return read(path) if read else {}


def _writer(source: Path) -> ModuleType:
    return importlib.import_module(f"{__name__}.{_MODULES.get(source.suffix.lower(), 'converted')}")


def _check_target(source: Path, target: Path) -> None:
    if _is_same(source, target):
        raise InputError(f"would be overwritten, since it is {target}; write to another folder")
    suffix = Path(labelled_name(source)).suffix.lower()
    if target.suffix.lower() != suffix and not (is_las(source) and is_las(target)):
        raise InputError(f"is written as a {suffix} file, so it cannot be named {target.name}")


def _is_same(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, also by a link or through a folder yet to be made."""
    first, second = first.resolve(), second.resolve()
    return first.exists() and second.exists() and first.samefile(second)
