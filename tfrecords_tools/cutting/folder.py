"""A folder of cut objects, and the table that lists them for QGIS and for the next `cut`."""

import contextlib
import csv
import dataclasses
import itertools
import logging
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import filelock
import pyproj

from tfrecords_tools.errors import InputError
from tfrecords_tools.files import atomic, open_text

log = logging.getLogger(__name__)

TABLE = "cut-objects.csv"

_BOX = [f"{end}_{axis}" for end in ("min", "max") for axis in "xyz"]
_COLUMNS = {
    "file": "String",
    "class": "String",
    "x": "CoordX",
    "y": "CoordY",
    "z": "Real",
    **dict.fromkeys(_BOX, "Real"),
    "points": "Integer",
    "source": "String",
    "crs": "String",
}
"""Each column's type, as GDAL, and so QGIS, reads it from a `.csvt` file."""

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[\s.]|[\s.]$')
_RESERVED = re.compile(r"[-=+@~]|(con|prn|aux|nul|(com|lpt)\d|readme|licen[cs]e)(\.|$)", re.I)
"""What starts a formula, a device's name on Windows, or a name that `train` passes over."""

_MAX_NAME_BYTES = 200


@dataclasses.dataclass(frozen=True)
class Piece:
    """One object that was cut out.

    Attributes:
        file: where it was written.
        class_name: its class.
        low, high: the corners of its bounding box, in the labelled file's coordinates.
        count: its number of points.
    """

    file: Path
    class_name: str
    low: tuple[float, ...]
    high: tuple[float, ...]
    count: int

    @property
    def centre(self) -> tuple[float, ...]:
        """The middle of its box."""
        return tuple((low + high) / 2 for low, high in zip(self.low, self.high, strict=True))


def read_table(out: Path) -> tuple[list[str], list[dict[str, str]]]:
    """The table's columns and rows. It may have gained columns since it was written."""
    if not (out / TABLE).exists():
        return list(_COLUMNS), []
    with open_text(out / TABLE, sample_bytes=-1) as file:
        reader = csv.DictReader(file, restval="")
        columns, rows = list(reader.fieldnames or []), list(reader)
    if not set(_COLUMNS) <= set(columns) or any(None in row for row in rows):
        raise InputError(
            f"cannot be added to {out / TABLE}, which no longer has the columns "
            f"{','.join(_COLUMNS)}; move that file away, or give another --out"
        )
    return columns, rows


def add_pieces(
    out: Path,
    source: Path,
    drafts: Sequence[Piece],
    crs: pyproj.CRS | None,
    replaced: Collection[str] | None,
    spared: Collection[str],
) -> list[Piece]:
    """Moves the `drafts` into their class folders, and lists them.

    They take the place of the source's earlier pieces of the `replaced` classes or, if that is
    `None`, of all classes but the `spared` ones. At every moment, the table lists each piece that
    is there, so that a later call finds what a killed one left.
    """
    origin = _cell(_relative(source, out))
    named = set(map(_cell, spared if replaced is None else replaced))
    with filelock.FileLock(out / f".{TABLE}.lock"):
        columns, rows = read_table(out)
        kept = []
        for row in rows:
            if row["source"] == origin and (row["class"] in named) != (replaced is None):
                _remove(out, row["file"], source)
            else:
                kept.append(row)
        pieces = list(_placed(out, source, drafts, kept))
        system = _cell(_crs_name(crs))
        rows = kept + [_row(out, piece) | {"source": origin, "crs": system} for piece in pieces]
        _write_table(out, columns, rows)
        _write_crs(out, crs, {row["crs"] for row in rows} - {""})
        for draft, piece in zip(drafts, pieces, strict=True):
            piece.file.parent.mkdir(exist_ok=True)
            shutil.move(draft.file, piece.file)
    return pieces


def _placed(
    out: Path, source: Path, drafts: Sequence[Piece], rows: Sequence[dict[str, str]]
) -> Iterator[Piece]:
    """Gives each draft the lowest number that no file and no row has."""
    taken = {row["file"].casefold() for row in rows}
    folders = {row["class"]: row["file"].partition("/")[0] for row in rows}
    folders = {name: folder for name, folder in folders.items() if folder == _safe(folder)}
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    for draft in drafts:
        if (name := _cell(draft.class_name)) not in folders:
            folder = _safe(draft.class_name)
            while folder.casefold() in map(str.casefold, folders.values()):
                folder += "_"
            folders[name] = folder
        stem = f"{folders[name]}/{_stem(source)}"
        files = (f"{stem}_{number:04}{draft.file.suffix}" for number in numbers[name])
        file = next(f for f in files if f.casefold() not in taken and not os.path.lexists(out / f))
        yield dataclasses.replace(draft, file=out / file)


def _remove(out: Path, file: str, source: Path) -> None:
    """Deletes a listed file only if `cut` could have given it that name: a table can be edited."""
    folder, _, name = file.partition("/")
    if folder == _safe(folder) and re.fullmatch(rf"{re.escape(_stem(source))}_\d+\.\w+", name):
        (out / file).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # It has other files.
            (out / folder).rmdir()


def _row(out: Path, piece: Piece) -> dict[str, str]:
    values = zip([*"xyz", *_BOX], [*piece.centre, *piece.low, *piece.high], strict=True)
    return {
        "file": piece.file.relative_to(out).as_posix(),
        "class": _cell(piece.class_name),
        **{column: f"{value:.13g}" for column, value in values},
        "points": str(piece.count),
    }


def _write_table(out: Path, columns: list[str], rows: list[dict[str, str]]) -> None:
    # Spreadsheets need the byte-order mark to see that it is UTF-8.
    with atomic(out / TABLE) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
    with atomic((out / TABLE).with_suffix(".csvt")) as draft:
        draft.write_text(",".join(_COLUMNS.get(column, "String") for column in columns) + "\n")


def _write_crs(out: Path, crs: pyproj.CRS | None, systems: set[str]) -> None:
    """Leaves a `.prj` file only if no row has another coordinate system."""
    path = (out / TABLE).with_suffix(".prj")
    if crs and systems == {_cell(_crs_name(crs))}:
        with atomic(path) as draft:
            draft.write_text(crs.to_wkt("WKT1_GDAL") or crs.to_wkt(), encoding="utf-8")
    elif len(systems) != 1:
        path.unlink(missing_ok=True)
    if len(systems) > 1:
        log.warning("%s mixes the coordinate systems %s", out / TABLE, ", ".join(sorted(systems)))


def _crs_name(crs: pyproj.CRS | None) -> str:
    return "" if crs is None else ":".join(crs.to_authority() or [crs.name])


def _relative(source: Path, out: Path) -> str:
    """What identifies a source, also after it was moved together with the folder."""
    try:
        return Path(os.path.relpath(source.resolve(), out.resolve())).as_posix()
    except ValueError:  # on another drive
        return source.resolve().as_posix()


def _stem(source: Path) -> str:
    return _safe(re.sub(r"\.copc$", "", source.stem, flags=re.IGNORECASE))


def _safe(name: str) -> str:
    """A name for one file or folder, on any system."""
    short = name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    short = _UNSAFE.sub("_", short)
    return f"_{short}" if _RESERVED.match(short) or not short else short


def _cell(text: str) -> str:
    """One line of text that a spreadsheet does not take for a formula."""
    text = re.sub(r"[\x00-\x1f\ud800-\udfff]", " ", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
