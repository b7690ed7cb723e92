"""What a model has seen, so that none of it is ever scored as unseen."""

import dataclasses
import hashlib
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tfrecords_tools.conventions import SEGMENTATION
from tfrecords_tools.records.copies import find_copies
from tfrecords_tools.records.signatures import decode, encode

if TYPE_CHECKING:  # a machine that only trains under JAX has none of the readers' libraries
    from tfrecords_tools.records.index import Records


@dataclasses.dataclass(frozen=True, repr=False)
class Seen:
    """The clouds that had a say in a model. Each attribute is kept as a frozen set.

    Attributes:
        digests: of clouds that are known by nothing else, such as areas of scenes and those of a
            model of format 1. A digest finds only exact copies, whatever their attributes.
        signatures: of all other clouds.
        groups: hashes of their groups' names.
    """

    digests: Collection[str] = ()
    signatures: Collection[bytes] = ()
    groups: Collection[str] = ()

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            object.__setattr__(self, name, frozenset(values))

    @classmethod
    def of(cls, records: "Records", rows: Iterable[int]) -> Self:
        """The clouds in these rows."""
        rows = list(rows)
        groups = {records.clouds[row].group for row in rows}
        if records.task == SEGMENTATION:
            return cls([records.clouds[row].digest for row in rows])
        signatures = [records.signatures[row] for row in rows]
        return cls((), signatures, [_hashed(group) for group in groups if group])

    @classmethod
    def from_json(cls, value: dict[str, list[str]]) -> Self:
        """The inverse of `to_json`."""
        return cls(value["digests"], [decode(s) for s in value["signatures"]], value["groups"])

    def to_json(self) -> dict[str, Any]:
        """Lists of strings, in a fixed order."""
        return {
            "digests": sorted(self.digests),
            "signatures": sorted(map(encode, self.signatures)),
            "groups": sorted(self.groups),
        }

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __or__(self, other: Self) -> Self:
        return type(self)(**{k: values | getattr(other, k) for k, values in vars(self).items()})

    def mask(self, records: "Records") -> np.ndarray:
        """Marks the rows that are copies of a seen cloud, or in a group with one."""
        found = np.array(
            [
                cloud.digest in self.digests or _hashed(cloud.group) in self.groups
                for cloud in records.clouds
            ]
        )
        if self.signatures and records.task != SEGMENTATION:
            copies = find_copies([*records.signatures, *sorted(self.signatures)])
            found |= np.isin(copies[: len(found)], copies[len(found) :])
        if not found.any():
            return found
        return np.isin(records.duplicate_groups, records.duplicate_groups[found])


def _hashed(group: str | None) -> str:
    """A group's name may be that of a customer or a site, so models do not carry it."""
    return hashlib.blake2b(ascii(group).encode(), digest_size=8).hexdigest()
