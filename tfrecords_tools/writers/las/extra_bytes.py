"""Makes room for the confidence among a LAS point's extra bytes."""

import struct
from typing import NamedTuple

import numpy as np

from tfrecords_tools.writers.labels import CONFIDENCE, SECOND_CONFIDENCE
from tfrecords_tools.writers.las.layout import Layout

_EXTRA_BYTES = (b"LASF_Spec", 4)
_DESCRIPTOR = struct.Struct("<2xBB32s124x32s")
"""A field's type, options, name and description."""

_UNDOCUMENTED, _FLOAT, _DOUBLE = 0, 9, 10
_SIZES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8)
_MAX_UNDOCUMENTED = 7
"""laspy takes the higher bits of an undocumented field's size for options."""


class Field(NamedTuple):
    """A number at `start` among the bytes of each point."""

    start: int
    type: np.dtype

    @property
    def place(self) -> slice:
        """Its bytes."""
        return slice(self.start, self.start + self.type.itemsize)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """`(n, size)` bytes."""
        return values.astype(self.type).view(np.uint8).reshape(len(values), -1)


def add_confidence(layout: Layout) -> Field:
    """Describes the confidence field in `layout`: the one that it has, or a new last one."""
    descriptors = _descriptors(layout)
    names, name = list(map(_name, descriptors)), CONFIDENCE
    while name in names and descriptors[names.index(name)][2] not in (_FLOAT, _DOUBLE):
        name = SECOND_CONFIDENCE if name == CONFIDENCE else f"{name}_"
    place = names.index(name) if name in names else len(names)
    kind = descriptors[place][2] if name in names else _FLOAT
    start = layout["point_size"] - sum(map(_size, descriptors[place:]))
    field = Field(start, np.dtype("<f4" if kind == _FLOAT else "<f8"))

    title = descriptors[place][4:36] if name in names else name.encode()
    descriptors[place : place + 1] = [_DESCRIPTOR.pack(kind, 0, title, b"Of the class, 0 to 1")]
    layout.remove([_EXTRA_BYTES])
    layout.put(_EXTRA_BYTES, b"".join(descriptors), b"Extra bytes")
    layout["point_size"] = max(layout["point_size"], field.place.stop)
    return field


def _descriptors(layout: Layout) -> list[bytes]:
    """Describes each extra byte once. Files have several records, or leave bytes out."""
    descriptors: list[bytes] = []
    left = layout.extra_bytes
    for content in layout.contents(_EXTRA_BYTES):
        for start in range(0, len(content) - _DESCRIPTOR.size + 1, _DESCRIPTOR.size):
            descriptor = content[start : start + _DESCRIPTOR.size]
            is_repeat = any(other[4:36] == descriptor[4:36] for other in descriptors)
            if _size(descriptor) <= left and not is_repeat:
                descriptors.append(descriptor)
                left -= _size(descriptor)
    for start in range(0, left, _MAX_UNDOCUMENTED):
        size, name = min(left - start, _MAX_UNDOCUMENTED), b"undocumented %d" % len(descriptors)
        descriptors.append(_DESCRIPTOR.pack(_UNDOCUMENTED, size, name, b""))
    return descriptors


def _name(descriptor: bytes) -> str:
    return descriptor[4:36].partition(b"\0")[0].decode(errors="replace").casefold()


def _size(descriptor: bytes) -> int:
    """Types 11 to 30 are pairs and triples of the first ten."""
    kind, options = descriptor[2:4]
    repeats, base = divmod(kind - 1, len(_SIZES))
    return options if kind == _UNDOCUMENTED else (repeats + 1) * _SIZES[base]
