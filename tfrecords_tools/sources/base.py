"""A labelled collection of clouds, listed but not yet read."""

import dataclasses
import functools
import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

from tfrecords_tools.cloud import Cloud
from tfrecords_tools.conventions import Conventions, overridden_formats, parse_up
from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import open_text
from tfrecords_tools.readers import read_cloud
from tfrecords_tools.readers.columns import check_columns

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_COLLECTION = "set|data|dataset|split|files|samples|clouds|objects|scans|meshes"
_SPLIT = re.compile(
    rf"(?:(?:{_COLLECTION})[ ._-]*)?({'|'.join(_SPLITS)})(?:[ ._-]*(?:{_COLLECTION}))*"
)

SCENE_HINT = "for scenes with a label on each point, use --task segmentation"


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    """One cloud. Entries with the same `group` show the same object and stay in one split.

    `read` gives the points in the file's own axes, in which its digest is taken, and `up` says
    along which of them it stands.
    """

    id: str
    label: str
    read: Callable[[], Cloud]
    split: str | None = None
    group: str | None = None
    up: str = "z"

    def upright(self, cloud: Cloud) -> Cloud:
        """Rotates what `read` gave to Z up."""
        return dataclasses.replace(cloud, is_upright=False).upright(self.up)


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a source's files: the arguments of `read_cloud`."""

    up: str | None = None
    columns: str | None = None
    defaults: Conventions = dataclasses.field(default_factory=Conventions)

    @classmethod
    def of(cls, up: str | None, columns: str | None, defaults: Conventions | None) -> Self:
        """Checks the options that a user gave."""
        if columns:
            check_columns(columns)
        return cls(parse_up(up) if up else None, columns or None, defaults or Conventions())

    def conventions(self, files: Iterable[Path]) -> Conventions:
        """With these as defaults, other files are read as these `files` are."""
        up, defaults = self.up, self.defaults
        names = (file.name for file in files)
        overridden = overridden_formats(names, up) if up else tuple(defaults.overridden_formats)
        return Conventions(up or defaults.up, self.columns or defaults.columns, overridden)

    def entry(
        self, name: str, label: str, file: Path, split: str | None, group: str | None = None
    ) -> Entry:
        """The entry of a file that holds one cloud."""
        read = functools.partial(read_cloud, file, self.columns, up="z", defaults=self.defaults)
        return Entry(name, label, read, split, group, self.up or self.defaults.up_for(file.name))


@dataclasses.dataclass(frozen=True)
class Source:
    """What to convert.

    Attributes:
        entries: the clouds.
        class_names: in the order of their label numbers.
        files: those on which the result depends.
        reading: how they are read.
        find_groups: gives the entries groups that only their points reveal.
    """

    entries: Sequence[Entry]
    class_names: Sequence[str]
    files: Sequence[Path] = ()
    reading: Reading = dataclasses.field(default_factory=Reading)
    find_groups: Callable[[Sequence[Entry]], list[Entry]] = list

    @functools.cached_property
    def conventions(self) -> Conventions:
        """With these as defaults, other files are read as this source's are."""
        return self.reading.conventions(self.files)

    def stamp(self, options: tuple[object, ...]) -> str:
        """Sums up the options, the entries, and the files' sizes and times."""
        listing = [(entry.id, entry.label, entry.split, entry.group) for entry in self.entries]
        return stamp_files([options, *listing], self.files)


def stamp_files(facts: Iterable[object], files: Iterable[Path]) -> str:
    """Sums up some facts, and the files' sizes and times."""
    digest = hashlib.blake2b(digest_size=8)
    for fact in facts:
        digest.update(ascii(fact).encode())
    for status in (file.stat() for file in files if file.exists()):
        digest.update(ascii((status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()


def labelled(entries: Sequence[Entry], files: Sequence[Path], reading: Reading) -> Source:
    """A source whose classes are its entries' labels, in alphabetical order."""
    labels = dict.fromkeys(entry.label for entry in entries)
    spellings: dict[str, str] = {}
    for label in labels:
        spellings.setdefault(class_key(label), unicodedata.normalize("NFC", label))
    for name in spellings.values():
        if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
            raise InputError(f"the class name {name!a} has a control character or a bad encoding")
    names = {label: spellings[class_key(label)] for label in labels}
    entries = [
        e if e.label == names[e.label] else dataclasses.replace(e, label=names[e.label])
        for e in entries
    ]
    return Source(entries, [spellings[key] for key in sorted(spellings)], files, reading)


def class_key(name: str) -> str:
    """What two spellings of one class have in common."""
    return unicodedata.normalize("NFC", name.strip().casefold())


@functools.lru_cache(maxsize=1024)
def split_name(text: str) -> str | None:
    """`train`, `validation`, `test` or `fold<n>` for any usual spelling, else `None`."""
    text = text.strip().casefold()
    if fold := re.fullmatch(r"fold[ _-]?(\d+)", text):
        return f"fold{int(fold[1])}"
    split = _SPLIT.fullmatch(text)
    return _SPLITS[split[1]] if split else None


def is_only_a_split(text: str) -> bool:
    """Whether a name, such as `train_set`, means a split and, unlike `train`, nothing else."""
    return class_key(text) not in _SPLITS and _SPLIT.fullmatch(class_key(text)) is not None


def read_lines(path: Path) -> list[str]:
    """The names in a file that has one on each line."""
    with as_input_error(path, "cannot be read"), open_text(path) as file:
        return [line.strip() for line in file if line.strip()]


def fail_on(problems: Iterable[str], summary: str) -> None:
    """Raises one error that lists every problem, if there are any."""
    lines = [f"\n  {problem}" for problem in problems]
    if lines:
        raise InputError(f"{summary}:{''.join(lines)}")
