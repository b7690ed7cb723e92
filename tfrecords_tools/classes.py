"""The classes of a scene's points, and the codes that stand for them in files."""

import dataclasses
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import PathLike, open_text

ASPRS_NAMES = {
    0: "never classified",
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    8: "model key point",
    9: "water",
    10: "rail",
    11: "road surface",
    12: "overlap",
    13: "wire guard",
    14: "wire conductor",
    15: "transmission tower",
    16: "wire connector",
    17: "bridge deck",
    18: "high noise",
    19: "overhead structure",
    20: "ignored ground",
    21: "snow",
    22: "temporal exclusion",
}
"""The classification codes that the LAS specification defines."""

_EXAMPLE = "write a line for each class, such as: vegetation = [5, 4, 3]"


@dataclasses.dataclass(frozen=True)
class Classes:
    """Class names, and the codes in the files that belong to each.

    >>> tfrecords_tools.Classes(("ground", "vegetation"), ((2,), (5, 4, 3))).labels([2, 3, 9])

    Attributes:
        names: in the order of the labels.
        codes: for each class, its codes. The first is the one to write.
    """

    names: tuple[str, ...]
    codes: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        # Lists, as JSON gives them, would make equal classes compare unequal.
        object.__setattr__(self, "names", tuple(self.names))
        object.__setattr__(self, "codes", tuple(tuple(map(int, own)) for own in self.codes))
        if not self.names:
            raise InputError(f"has no classes; {_EXAMPLE}")
        if not len(self.names) == len(set(self.names)) == len(self.codes):
            raise InputError("each class needs a name of its own and one list of codes")
        owners: dict[int, str] = {}
        for name, own in zip(self.names, self.codes, strict=True):
            if not name.strip():
                raise InputError("a class has an empty name")
            if not own:
                raise InputError(f"the class {name!r} has no codes; {_EXAMPLE}")
            for code in own:
                if owners.setdefault(code, name) != name:
                    raise InputError(
                        f"code {code} is in both {owners[code]!r} and {name!r}; keep it in one"
                    )

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Reads a `classes.toml`, which has a line such as `ground = [2, 11]` for each class."""
        with as_input_error(path, "cannot be read"):
            with open_text(Path(path)) as file:
                text = file.read()
            try:
                table = tomllib.loads(text)
            except tomllib.TOMLDecodeError as error:
                raise InputError(
                    f"is not TOML: {error}; {_EXAMPLE}, and put a name with blanks in quotes"
                ) from None
            if len(table) == 1 and isinstance(only := next(iter(table.values())), dict):
                table = only  # under a heading, such as [classes]
            codes = [own if isinstance(own, list) else [own] for own in table.values()]
            for (name, given), own in zip(table.items(), codes, strict=True):
                if not all(type(code) is int and abs(code) < 2**63 for code in own):
                    raise InputError(
                        f"the codes of {name!r} must be whole numbers, not {given!r}; {_EXAMPLE}"
                    )
            return cls(tuple(table), tuple(map(tuple, codes)))

    @classmethod
    def of_codes(cls, codes: Iterable[int], asprs: bool) -> Self:
        """Makes each code a class. Its name is its number or, with `asprs`, its name in LAS."""
        distinct = np.unique(codes if isinstance(codes, np.ndarray) else list(codes)).tolist()
        known = ASPRS_NAMES if asprs else {}
        names = tuple(known.get(code, str(code)) for code in distinct)
        return cls(names, tuple((code,) for code in distinct))

    def labels(self, codes: ArrayLike) -> np.ndarray:
        """The class of each code, as int32. A code that no class lists gets -1."""
        pairs = sorted((code, label) for label, own in enumerate(self.codes) for code in own)
        listed, labels = np.array(pairs, np.int64).T
        codes = np.asarray(codes)
        places = np.searchsorted(listed, codes).clip(max=len(listed) - 1)
        return np.where(listed[places] == codes, labels.astype(np.int32)[places], np.int32(-1))
