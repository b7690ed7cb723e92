"""Folders of files: `<class>/*`, `<class>/<split>/*` and `<split>/<class>/*`."""

import functools
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tfrecords_tools.errors import InputError
from tfrecords_tools.readers import SUFFIXES, read_cloud
from tfrecords_tools.sources.base import Entry, Source, labelled, split_name

log = logging.getLogger(__name__)

_STRAY = re.compile(
    r"\.|~\$|__MACOSX$|(readme|licen[cs]e)(\.txt)?$|thumbs\.db$|desktop\.ini$", re.I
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


def cloud_files(folder: Path) -> list[Path]:
    """Every readable file below a folder, in order. Logs what it passes over."""
    files = list(_walk(folder, ()))
    others = Counter(f.suffix.lower() or f.name for f in files if f.suffix.lower() not in SUFFIXES)
    if others:
        kinds = ", ".join(f"{count} {kind}" for kind, count in others.most_common(5))
        log.info("passing over files that are not clouds or meshes: %s", kinds)
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def folder_source(root: Path, columns: str | None) -> Source:
    """Takes each file's class, and its split if there is one, from the folders above it."""
    folders = {file: file.relative_to(root).parts[:-1] for file in cloud_files(root)}
    loose = [file.name for file, parts in folders.items() if not parts]
    folders = {file: parts for file, parts in folders.items() if parts}
    if not folders:
        raise InputError(
            f"{root}: has no class folders with clouds in them; arrange the files as "
            "<class>/<file>, or list them in a CSV manifest with the columns path and label"
        )
    if loose:
        log.info("passing over %d files in no class folder, such as %s", len(loose), loose[0])

    # A folder named "train" with files directly in it is a class of vehicles.
    if any(
        len(parts) > 1 and split_name(parts[0]) and not split_name(parts[1])
        for parts in folders.values()
    ):
        layout, class_level, split_level = "<split>/<class>", 1, 0
    elif any(len(parts) > 1 and split_name(parts[1]) for parts in folders.values()):
        layout, class_level, split_level = "<class>/<split>", 0, 1
    else:
        layout, class_level, split_level = "<class>", 0, None
        if {split_name(parts[0]) for parts in folders.values()} >= {"train", "test"}:
            raise InputError(f"{root}: its train and test folders need a folder for each class")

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
        read = functools.partial(read_cloud, file, columns)
        entries.append(
            Entry(file.relative_to(root).as_posix(), parts[class_level].strip(), read, split)
        )
    return labelled(entries, list(folders), columns)


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Follows links, except back into a folder that it came through."""
    real = folder.resolve()
    if real not in above:
        for child in children(folder):
            yield from _walk(child, (*above, real)) if child.is_dir() else [child]


def _is_output(path: Path) -> bool:
    return path.is_dir() and any((path / mark).exists() for mark in _OUTPUT_MARKS)
