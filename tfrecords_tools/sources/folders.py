"""Folders of files: `<class>/*`, `<class>/<split>/*` and `<split>/<class>/*`."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from tfrecords_tools.errors import InputError
from tfrecords_tools.readers import SUFFIXES, is_cloud_file
from tfrecords_tools.sources.base import (
    SCENE_HINT,
    Reading,
    Source,
    class_key,
    fail_on,
    is_only_a_split,
    labelled,
    split_name,
)

log = logging.getLogger(__name__)

_STRAY = re.compile(
    r"\.|~\$|__MACOSX$|(readme|licen[cs]e)(\.txt)?$|thumbs\.db$|desktop\.ini$"
    r"|cut-objects\.(csvt?|prj)$",
    re.I,
)
_OUTPUT_MARKS = {"dataset_info.json", "run.json"}
"""A folder with one of these was written by this project, and holds no user's clouds."""


def children(folder: Path) -> list[Path]:
    """What a folder holds, in order, without hidden files, system files and our own output."""
    return [
        folder / name
        for name in sorted(os.listdir(folder))
        if not _STRAY.match(name) and not _is_output(folder / name)
    ]


def cloud_files(folder: Path, expected: Collection[str] = ()) -> list[Path]:
    """Every readable file below a folder, in order.

    Logs what it passes over, unless its suffix is `expected`.
    """
    return _clouds_and_others(folder, expected)[0]


def folder_source(root: Path, reading: Reading) -> Source:
    """Takes each file's class, and its split if there is one, from the folders above it."""
    clouds, others = _clouds_and_others(root)
    folders = {file: file.relative_to(root).parts[:-1] for file in clouds}
    loose = [file.name for file, parts in folders.items() if not parts]
    folders = {file: parts for file, parts in folders.items() if parts}
    if not folders:
        raise InputError(
            f"{root}: has no class folders with clouds in them; arrange the files as "
            "<class>/<file>, or list them in a CSV manifest with the columns path and label"
            + (f"; {_kinds(others)} files are of no known type" if others else "")
            + (f"; {SCENE_HINT}" if loose else "")
        )
    if loose:
        log.info("passing over %d files in no class folder, such as %s", len(loose), loose[0])

    # A folder named "train" with files directly in it is a class of vehicles.
    places = {parts[:2] for parts in folders.values()}
    if any(
        len(parts) > 1
        and (is_only_a_split(parts[0]) or (split_name(parts[0]) and not split_name(parts[1])))
        for parts in places
    ):
        layout, class_level, split_level = "<split>/<class>", 1, 0
    elif any(len(parts) > 1 and split_name(parts[1]) for parts in places):
        layout, class_level, split_level = "<class>/<split>", 0, 1
    else:
        layout, class_level, split_level = "<class>", 0, None
        names = {parts[0] for parts in places}
        if set(map(split_name, names)) >= {"train", "test"} or any(map(is_only_a_split, names)):
            raise InputError(
                f"{root}: its train and test folders need a folder for each class; {SCENE_HINT}"
            )

    entries = []
    for file, parts in folders.items():
        split = None
        if split_level is not None:
            split = split_name(parts[split_level]) if len(parts) > 1 else None
            if split is None:
                raise InputError(
                    f"{file}: is not in a {layout} folder like the other files; splits are "
                    "named train, val, validation, test or fold0, fold1, ..."
                )
        name = file.relative_to(root).as_posix()
        entries.append(reading.entry(name, parts[class_level].strip(), file, split))
    _require_clouds(root, places, others, class_level)
    return labelled(entries, list(folders), reading)


def _clouds_and_others(
    folder: Path, expected: Collection[str] = ()
) -> tuple[list[Path], list[Path]]:
    clouds: list[Path] = []
    others: list[Path] = []
    for file in _walk(folder, ()):
        if file.suffix.lower() not in expected:
            (clouds if is_cloud_file(file) else others).append(file)
    if others:
        log.info("passing over files that are not clouds or meshes: %s", _kinds(others))
    return clouds, others


def _kinds(files: list[Path]) -> str:
    kinds = Counter(file.suffix.lower() or file.name for file in files)
    return ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(5))


def _require_clouds(
    root: Path, places: Collection[tuple[str, ...]], others: list[Path], class_level: int
) -> None:
    """Refuses a class folder that has files, but no clouds among them."""
    depth = class_level + 1
    known = {tuple(map(class_key, parts[:depth])) for parts in places}
    lost: dict[Path, list[Path]] = {}
    for file in others:
        parts = file.relative_to(root).parts[:-1][:depth]
        is_class = len(parts) == depth and all(map(split_name, parts[:class_level]))
        if is_class and tuple(map(class_key, parts)) not in known:
            lost.setdefault(root.joinpath(*parts), []).append(file)
    fail_on(
        (f"{folder} has only {_kinds(files)}" for folder, files in lost.items()),
        f"{len(lost)} class folders have no file of a known type; move them away, or save their "
        f"files as one of {' '.join(sorted(SUFFIXES))}",
    )


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Follows links, except back into a folder that it came through."""
    real = folder.resolve()
    if real not in above:
        for child in children(folder):
            yield from _walk(child, (*above, real)) if child.is_dir() else [child]


def _is_output(path: Path) -> bool:
    return path.is_dir() and any((path / mark).exists() for mark in _OUTPUT_MARKS)
