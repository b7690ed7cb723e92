"""Names a labelled file's classes, and chooses those to cut."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from tfrecords_tools.classes import ASPRS_NAMES, Classes
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.columns import plain
from tfrecords_tools.readers.labels import NO_CODE

_SURFACES = (
    "ground ignoredground modelkeypoint terrain floor water road roadsurface sidewalk".split()
)
_UNLABELLED = "0 neverclassified unclassified unlabelled unlabeled noise lownoise highnoise".split()


def classes_of(codes: Iterable[int], names: Mapping[int, str], asprs: bool) -> Classes:
    """The classes of a file with these codes and stored `names`. A name may have several codes."""
    known = (ASPRS_NAMES if asprs else {}) | {c: name for c, name in names.items() if name.strip()}
    classes: dict[str, tuple[int, ...]] = {}
    for code in sorted({*codes, *names} - {NO_CODE}):
        name = known.get(code, str(code))
        classes[name] = (*classes.get(name, ()), code)
    if not classes:
        raise InputError("has no labelled points; label it with pc-lnl segment")
    return Classes(tuple(classes), tuple(classes.values()))


def object_classes(classes: Classes, found: Collection[str]) -> list[str]:
    """The classes that consist of objects. Refuses a file in which no real class was `found`."""
    if all(plain(name) in _UNLABELLED for name in found):
        raise InputError(
            "has no labelled points; label it with pc-lnl segment"
            + (f", or give --only some of {_listed(classes)}" if found else ", or check --classes")
        )
    return [name for name in classes.names if plain(name) not in _SURFACES + _UNLABELLED]


def named_classes(classes: Classes, only: str | Sequence[str | int]) -> list[str]:
    """The classes with these names or codes."""
    if isinstance(only, str):
        only = [only] if _matches(classes, only) else [x for x in only.split(",") if x.strip()]
    chosen: set[str] = set()
    for wanted in map(str, only or [""]):
        if not (found := _matches(classes, wanted)):
            raise InputError(f"has no class {wanted.strip()!r}; --only takes {_listed(classes)}")
        chosen.update(found)
    return [name for name in classes.names if name in chosen]


def _listed(classes: Classes) -> str:
    """The classes with their codes, for a message."""
    codes = (", ".join(map(str, own)) for own in classes.codes)
    pairs = zip(classes.names, codes, strict=True)
    return ", ".join(own if name == own else f"{name!r} ({own})" for name, own in pairs)


def _matches(classes: Classes, wanted: str) -> list[str]:
    """The classes of that name or, if there is none, of that code."""
    by_name = [name for name in classes.names if _key(name) == _key(wanted)]
    pairs = zip(classes.names, classes.codes, strict=True)
    return by_name or [name for name, codes in pairs if _key(wanted) in map(str, codes)]


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
