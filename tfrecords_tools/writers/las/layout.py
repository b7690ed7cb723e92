"""A LAS file's header and records as bytes.

laspy parses these and writes them anew, which changes or refuses some. Here they are copied, and
only the sizes and offsets that move are set.
"""

import dataclasses
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import lazrs

from tfrecords_tools.errors import InputError

LASZIP = (b"laszip encoded", 22204)
WAVEFORMS = (b"LASF_Spec", 65535)

FIRST_EXTENDED_FORMAT = 6
"""Point formats from this one on have a whole byte for the class, and are compressed in layers."""

_FIELDS = {
    "global_encoding": (6, "<H"),
    "minor_version": (25, "<B"),
    "header_size": (94, "<H"),
    "points_start": (96, "<I"),
    "record_count": (100, "<I"),
    "format_byte": (104, "<B"),
    "point_size": (105, "<H"),
    "legacy_counts": (107, "<6I"),
    "scales": (131, "<3d"),
    "offsets": (155, "<3d"),
    "bounds": (179, "<6d"),
    "waveforms_start": (227, "<Q"),
    "extended_start": (235, "<Q"),
    "extended_count": (243, "<I"),
    "counts": (247, "<16Q"),
}
"""Each header field's place and type. The counts are of all points, then by return number."""

_VLR, _EVLR = struct.Struct("<2s16sHH32s"), struct.Struct("<2s16sHQ32s")
_COMPRESSED, _FORMAT_BITS = 0x80, 0x3F
_COPY_BYTES = 2**24


@dataclasses.dataclass(frozen=True)
class Record:
    """A VLR or an EVLR.

    Attributes:
        owner, number: its user id and record id.
        content: its bytes or, for an EVLR, which can be huge, their `range` in the source.
    """

    owner: bytes
    number: int
    content: bytes | range
    description: bytes = b""
    reserved: bytes = b""

    @property
    def key(self) -> tuple[bytes, int]:
        """What kind of record it is."""
        return self.owner.partition(b"\0")[0], self.number

    def head(self, layout: struct.Struct) -> bytes:
        """The bytes before its content."""
        size = len(self.content)
        return layout.pack(self.reserved, self.owner, self.number, size, self.description)


@dataclasses.dataclass
class Layout:
    """All of a file but its points. `layout[name]` is a field of the header.

    Attributes:
        source: the file that it was read from.
        header: the bytes before the first VLR.
        records, extended: the VLRs and the EVLRs.
        padding: the bytes between the VLRs and the points.
    """

    source: Path
    header: bytearray
    records: list[Record] = dataclasses.field(default_factory=list)
    padding: bytes = b""
    extended: list[Record] = dataclasses.field(default_factory=list)

    @classmethod
    def read(cls, source: Path) -> Self:
        """Reads a file that `LasFile` accepts."""
        with source.open("rb") as file:
            layout = cls(source, bytearray(file.read(375)))
            start, end = layout["header_size"], layout["points_start"]
            file.seek(0)
            head = file.read(end)
            layout.header = bytearray(head[:start])
            for record, place in _records(file, _VLR, start, layout["record_count"], end):
                layout.records.append(
                    dataclasses.replace(record, content=head[place.start : place.stop])
                )
                start = place.stop
            layout.padding = head[start:]

            start, count = 0, 0
            if layout["minor_version"] >= 4:
                start, count = layout["extended_start"], layout["extended_count"]
            if layout["minor_version"] >= 3 and not count:
                start, count = layout["waveforms_start"], 1
            if start >= end:
                found = _records(file, _EVLR, start, count, source.stat().st_size)
                layout.extended = [record for record, _ in found]
        return layout

    def __getitem__(self, name: str) -> Any:
        place, form = _FIELDS[name]
        values = struct.unpack_from(form, self.header, place)
        return values if len(values) > 1 else values[0]

    def __setitem__(self, name: str, value: int | list[int] | list[float]) -> None:
        place, form = _FIELDS[name]
        struct.pack_into(form, self.header, place, *(value if isinstance(value, list) else [value]))

    @property
    def point_format(self) -> int:
        """From 0 to 10."""
        return int(self["format_byte"] & _FORMAT_BITS)

    @property
    def extra_bytes(self) -> int:
        """How many bytes each point has beyond those of its format."""
        standard = lazrs.LazVlr.new_for_compression(self.point_format, 0).item_size()
        return int(self["point_size"] - standard)

    @property
    def is_compressed(self) -> bool:
        """Whether it is LAZ."""
        return bool(self["format_byte"] & _COMPRESSED)

    def contents(self, key: tuple[bytes, int]) -> Iterator[bytes]:
        """The content of each record of one kind."""
        for record in self.records + self.extended:
            if record.key == key:
                yield b"".join(self._blocks(record))

    def remove(self, keys: Collection[tuple[bytes, int]]) -> None:
        """Leaves out the records of these kinds."""
        self.records = [record for record in self.records if record.key not in keys]
        self.extended = [record for record in self.extended if record.key not in keys]

    def put(self, key: tuple[bytes, int], content: bytes, description: bytes = b"") -> None:
        """Sets the content of the first record of a kind, or adds a VLR."""
        for records in (self.records, self.extended):
            for i, record in enumerate(records):
                if record.key == key:
                    records[i] = dataclasses.replace(record, content=content)
                    return
        self.records.append(Record(*key, content, description))

    def set_compression(self, laszip: bytes | None) -> None:
        """Makes it LAZ with this LASzip record, or else LAS."""
        self["format_byte"] = self.point_format | (_COMPRESSED if laszip else 0)
        if laszip:
            self.put(LASZIP, laszip, b"https://laszip.org")
        else:
            self.remove([LASZIP])

    def write_head(self, file: BinaryIO) -> None:
        """Writes all that comes before the points."""
        if any(len(record.content) >= 2**16 for record in self.records):
            raise InputError("needs a header record of over 64 KiB; use shorter class names")
        body = b"".join(r.head(_VLR) + b"".join(self._blocks(r)) for r in self.records)
        self["record_count"] = len(self.records)
        self["points_start"] = len(self.header) + len(body) + len(self.padding)
        file.seek(0)
        file.write(self.header + body + self.padding)

    def extended_places(self, end: int) -> Iterator[tuple[Record, int]]:
        """Each EVLR, and where its content will start if the points stop at `end`."""
        for record in self.extended:
            yield record, end + _EVLR.size
            end += _EVLR.size + len(record.content)

    def write_tail(self, file: BinaryIO) -> None:
        """Writes the EVLRs after the points, and their places into the head."""
        end = file.seek(0, 2)
        for record in self.extended:
            file.write(record.head(_EVLR))
            file.writelines(self._blocks(record))
        if self["minor_version"] >= 3:
            places = (p for record, p in self.extended_places(end) if record.key == WAVEFORMS)
            self["waveforms_start"] = next(places, _EVLR.size) - _EVLR.size
        if self["minor_version"] >= 4:
            self["extended_start"] = end if self.extended else 0
            self["extended_count"] = len(self.extended)
        self.write_head(file)

    def _blocks(self, record: Record) -> Iterator[bytes]:
        if isinstance(record.content, bytes):
            yield record.content
            return
        with self.source.open("rb") as file:
            file.seek(record.content.start)
            for start in record.content[::_COPY_BYTES]:
                yield file.read(min(_COPY_BYTES, record.content.stop - start))


def _records(
    file: BinaryIO, layout: struct.Struct, start: int, count: int, end: int
) -> Iterator[tuple[Record, range]]:
    """Each record, and the place of its content. Some files announce more than they have."""
    for _ in range(count):
        if start + layout.size > end:
            return
        file.seek(start)
        reserved, owner, number, size, description = layout.unpack(file.read(layout.size))
        place = range(start + layout.size, min(end, start + layout.size + size))
        yield Record(owner, number, place, description, reserved), place
        start = place.stop
