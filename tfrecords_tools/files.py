"""Opening text, and writing files so that a reader never sees a part of one."""

import contextlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import filelock

from tfrecords_tools.errors import InputError, as_input_error

type PathLike = str | os.PathLike[str]

_SCRATCH = ".incomplete-"
_UNLOCKED_SECONDS = 24 * 3600


def open_text(path: Path, sample_bytes: int = 2**14) -> TextIO:
    """Opens a text file in the encoding of its first bytes, past any byte-order mark."""
    import ftfy  # the JAX trainer uses this module without it

    with path.open("rb") as file:
        _, encoding = ftfy.guess_bytes(file.read(sample_bytes))
    return path.open(encoding="utf-8-sig" if "utf-8" in encoding else encoding, errors="replace")


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path at which to make a file or folder, which then takes the place of `path`.

    It never replaces a folder that has anything in it. It removes the drafts that killed processes
    left beside `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_drafts(path.parent, _UNLOCKED_SECONDS)
    scratch = path.parent / f"{_SCRATCH}{secrets.token_hex(6)}"
    lock = Path(f"{scratch}.lock")
    try:
        with filelock.FileLock(lock):
            scratch.mkdir()
            draft = scratch / path.name
            yield draft
            if draft.is_file():
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())
            draft.replace(path)
    finally:
        _remove_draft(scratch)


def remove_drafts(folder: Path, unlocked_seconds: float = 0) -> None:
    """Deletes what `atomic` left when its process was killed.

    A draft whose lock is held stays. A draft without a lock, as earlier releases write them, or a
    lock whose draft is yet to come, stays until it is `unlocked_seconds` old.
    """
    for path in folder.glob(f"{_SCRATCH}*"):
        scratch, lock = path.with_suffix(""), path.with_suffix(".lock")
        with contextlib.suppress(OSError):
            is_old = time.time() - path.stat().st_mtime >= unlocked_seconds
            if (is_old or (scratch.exists() and lock.exists())) and not is_held(lock):
                _remove_draft(scratch)


def is_held(lock: Path) -> bool:
    """Whether a process may hold this lock. The operating system frees those of a dead one."""
    try:
        with filelock.FileLock(lock, blocking=False):
            return False
    except OSError:  # a `filelock.Timeout`, or another user's lock
        return True


def _remove_draft(scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.unlink(f"{scratch}.lock")


def is_vacant(path: Path) -> bool:
    """Whether `path` is absent or an empty folder."""
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    """Writes UTF-8 JSON atomically."""
    with atomic(path) as draft:
        draft.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """Reads a JSON object whose `format_version` this release knows."""
    with as_input_error(path, "is damaged"):
        return check_version(json.loads(path.read_bytes()), version)


def check_version(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Returns `stored` unless a later release wrote it."""
    if stored["format_version"] > version:
        raise InputError(
            f"has format version {stored['format_version']}; upgrade pc-lnl to read it"
        )
    return stored
