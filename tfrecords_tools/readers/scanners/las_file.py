"""Opens LAS and LAZ for laspy, which trusts a header's sizes and refuses some valid headers."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path

import laspy

from tfrecords_tools.conventions import check_whole
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.scanners.laz import checked_backend, mend_chunk_size

_VLR, _EVLR = struct.Struct("<2x16sHH32x"), struct.Struct("<2x16sHQ32x")
"""A record's header: who defines it, its id and its size."""

_SHORTEST_HEADER = 227
_MAX_PROJECTION_BYTES = 2**16


class LasFile(io.FileIO):
    """A file whose header is checked, and is read in a form that laspy accepts.

    Attributes:
        point_count: how many points it announces.
        projection: the `LASF_Projection` records, ordinary or extended, by id.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._size = path.stat().st_size
        self._head = bytearray()
        self.projection: dict[int, bytes] = {}
        try:
            self._read_header()
        except BaseException:
            self.close()
            raise

    def read(self, size: int | None = -1) -> bytes:
        """Reads the file, with the mended header in place of its own."""
        start = self.tell()
        content = super().read(size)
        mended = self._head[start : start + len(content)]
        return bytes(mended) + content[len(mended) :] if mended else content

    def reader(self, layers: laspy.DecompressionSelection | None = None) -> laspy.LasReader:
        """A reader of the points, once it is clear that the file holds them.

        LAZ of point format 6 or later decodes only the given `layers`.
        """
        self.seek(0)
        header, backend = laspy.LasHeader.read_from(self), None
        if header.are_points_compressed:
            backend = checked_backend(self, header, self._at)
        else:
            held = (self._size - header.offset_to_point_data) // header.point_format.size
            check_whole(self.point_count, min(self.point_count, held))
        self.seek(0)
        return laspy.LasReader(
            self,
            closefd=False,
            laz_backend=backend,
            read_evlrs=False,
            decompression_selection=laspy.DecompressionSelection.all()
            if layers is None
            else layers,
        )

    def _at(self, start: int, size: int) -> bytes:
        """Bytes that the header says are there."""
        check_whole(start + size, min(start + size, self._size), "bytes")
        self.seek(start)
        return self.read(size)

    def _read_header(self) -> None:
        if self.read(4) != b"LASF":
            raise InputError("does not start as a LAS file does: it may be misnamed")
        header_size, points_start, count = struct.unpack_from("<HII", self._at(0, 104), 94)
        if not _SHORTEST_HEADER <= header_size <= points_start:
            raise InputError("has a damaged LAS header")
        self._head = head = bytearray(self._at(0, points_start))

        records = list(self._records(_VLR, header_size, count, points_start))
        struct.pack_into("<I", head, 100, len(records))
        for owner, _, start, _ in records:
            # laspy takes the owner's name for UTF-8, which not all vendors write.
            name = slice(start - _VLR.size + 2, start - _VLR.size + 18)
            head[name] = bytes(byte if byte < 128 else ord("?") for byte in head[name])
            if owner == b"laszip encoded":
                mend_chunk_size(memoryview(head)[start:])

        (self.point_count,) = struct.unpack_from("<I", head, 107)
        if head[25] >= 4:
            first, count, long_count = struct.unpack_from("<QIQ", head, 235)
            self.point_count = long_count or self.point_count
            struct.pack_into("<Q", head, 247, self.point_count)
            extended = list(self._records(_EVLR, first, count if first else 0, self._size))
            if first and count and not extended:
                self._at(first, _EVLR.size)
            records += extended
        for owner, record_id, start, size in records:
            if owner == b"LASF_Projection":
                self.projection[record_id] = self._at(start, min(size, _MAX_PROJECTION_BYTES))

    def _records(
        self, layout: struct.Struct, start: int, count: int, end: int
    ) -> Iterator[tuple[bytes, int, int, int]]:
        """Each record's owner, id, start and size. Some files announce more than they have."""
        for _ in range(count):
            if start + layout.size > end:
                return
            owner, record_id, size = layout.unpack(self._at(start, layout.size))
            start += layout.size
            yield owner.partition(b"\0")[0], record_id, start, size
            start += size
