"""A CSV manifest with the columns path and label, and optionally split and group."""

import csv
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import open_text
from tfrecords_tools.readers.columns import plain
from tfrecords_tools.sources.base import (
    Entry,
    Reading,
    Source,
    class_key,
    fail_on,
    labelled,
    split_name,
)

_TITLES = {
    **dict.fromkeys(["path", "file", "filename", "filepath"], "path"),
    **dict.fromkeys(["label", "class", "category"], "label"),
    "split": "split",
    "group": "group",
}


def manifest_source(path: Path, reading: Reading) -> Source:
    """Lists the manifest's files, whose paths count from its own folder."""
    with (
        as_input_error(path, "is not a readable CSV manifest"),
        open_text(path, sample_bytes=-1) as file,
    ):
        rows = _rows(file.readlines())
    has_splits = any(row.get("split") for row in rows.values())
    entries: dict[Path, Entry] = {}
    group_splits: dict[str, str | None] = {}
    problems = []
    for line, row in rows.items():
        name, label, group = row["path"].replace("\\", "/"), row["label"], row.get("group") or None
        split = split_name(row.get("split", ""))
        cloud = path.parent / name
        entry = reading.entry(name, label, cloud, split, group)
        if not name or not label:
            problems.append(f"line {line} needs both a path and a label")
        elif has_splits and split is None:
            problems.append(
                f"line {line}: the split is {row['split']!r}, not train, val, test or fold0, ..."
            )
        elif class_key(entries.setdefault(cloud, entry).label) != class_key(label):
            problems.append(f"line {line}: {name} is already listed as {entries[cloud].label!r}")
        elif entries[cloud].split != split:
            problems.append(f"line {line}: {name} is already in the {entries[cloud].split} split")
        elif group and group_splits.setdefault(group, split) != split:
            problems.append(f"line {line}: group {group!r} is also in {group_splits[group]}")
    fail_on(problems, f"{path} has faulty rows")
    if not entries:
        raise InputError(f"{path}: lists no files")
    return labelled(list(entries.values()), [path, *entries], reading)


def is_manifest(path: Path) -> bool:
    """Whether a text file has a manifest's header."""
    with as_input_error(path, "cannot be read"), open_text(path) as file:
        return _find_header(file) is not None


def _find_header(lines: Iterable[str]) -> tuple[int, str, list[str | None]] | None:
    """The header's line number, its separator, and what each of its columns holds."""
    for number, line in enumerate(itertools.islice(lines, 100), 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line[:4096]], delimiter=separator, skipinitialspace=True), [])
            titles = [_TITLES.get(plain(cell)) for cell in cells]
            if {"path", "label"} <= set(titles):
                return number, separator, titles
    return None


def _rows(lines: Sequence[str]) -> dict[int, dict[str, str]]:
    """The rows below the header, by line number."""
    header = _find_header(lines)
    if header is None:
        raise InputError("is not a manifest, which needs a header with the columns path and label")
    start, separator, titles = header
    places = {title: i for i, title in enumerate(titles) if title}
    if len(places) < sum(map(bool, titles)):
        raise InputError("its header has two columns for the same thing, such as label and class")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    rows = {}
    for raw in reader:
        cells = [cell.strip() for cell in raw] + [""] * len(titles)
        if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[len(titles) :]):
            raise InputError(
                f"line {start + reader.line_num} has more cells than the header; put quotes "
                f"around a value that contains {separator!r}"
            )
        rows[start + reader.line_num] = {title: cells[i] for title, i in places.items()}
    return rows
