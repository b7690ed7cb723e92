"""Geomview's OFF, including ModelNet's files whose counts are fused to the keyword."""

import re
from pathlib import Path

import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import check_count
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.meshes.elements import Element, Property, read_binary, read_text
from tfrecords_tools.readers.meshes.mesh import Mesh, mesh_fields
from tfrecords_tools.readers.number_lines import HEAD_BYTES, parse_rows, read_content
from tfrecords_tools.readers.ragged import Ragged, ranges

_GAP = rb"(?>\s+|#[^\r\n]*)*"
_KEYWORD = rb"(?P<flags>(?:ST)?[CcN]{0,2}4?)(?P<n>n?)(?i:OFF)"
_COUNTS = rb"\d{1,30}(?!\d)" + _GAP + rb"\d{1,30}(?:[ \t]+\d{1,30})*(?![^\s#])"
_HEADER = re.compile(
    rb"%b(?:%b%b)?(?:(?P<binary>BINARY)[^\n]*\n|(?P<counts>%b)[^\r\n]*)"
    % (_GAP, _KEYWORD, _GAP, _COUNTS)
)
_INTEGER, _FLOAT = np.dtype(">i4"), np.dtype(">f4")
_CORNERS = Property("corners", _INTEGER, _INTEGER)

type _Columns = tuple[np.ndarray, Ragged | None, np.ndarray]
"""The vertices' columns, the faces, and the columns that follow each face."""


def read(path: Path, columns: str | None) -> Fields:
    """Samples the surface, or reads the vertices if the file has no faces."""
    head = read_content(path, HEAD_BYTES)
    if (header := _HEADER.match(head)) is None:
        raise InputError("does not start with OFF and its counts: it may be misnamed")
    flags, start = header["flags"] or b"", header.end()
    if header["binary"]:
        start += 16 if header["n"] else 12
        if len(head) < start:
            raise InputError("is cut off in its header")
        counts = np.frombuffer(head[header.end() : start], ">u4").tolist()
    else:
        counts = [int(word) for word in _without_comments(header["counts"]).split()]
    if header["n"] and (counts.pop(0) != 3 or len(counts) < 2):
        raise InputError("is an nOFF file that does not have three dimensions")
    check_count(max(counts[:2]), "vertices or faces")
    if not counts[0]:
        raise InputError("has no points")

    width = 4 if b"4" in flags else 3
    body = read_content(path)[start:]
    if header["binary"]:
        extras = 3 * (b"N" in flags) + 4 * (b"C" in flags) + 2 * (b"ST" in flags)
        values, faces, face_colours = _read_binary(body, counts, width + extras)
    else:
        values, faces, face_colours = _read_text(_without_comments(body), counts, width)
    vertices = values[:, :3] / values[:, 3:4] if width == 4 else values[:, :3]
    rest, normals = values[:, width:], None
    if b"N" in flags and rest.shape[1] >= 3:
        normals, rest = rest[:, :3], rest[:, 3:]
    colours = _colours(rest) if b"C" in flags else None
    mesh = Mesh.from_faces(
        vertices, faces, colours=colours, face_colours=_colours(face_colours), normals=normals
    )
    return mesh_fields([mesh])


def _read_text(body: bytes, counts: list[int], width: int) -> _Columns:
    lines = parse_rows(body, sum(counts[:2]))
    _, face_lines = read_text(_vertex_element(counts[0], width), lines)
    faces = read_text(Element("face", counts[1], [_CORNERS]), face_lines)[0].lists["corners"]
    sizes = face_lines.sizes - faces.sizes - 1
    tails = Ragged(face_lines.values[ranges(face_lines.starts + faces.sizes + 1, sizes)], sizes)
    return lines.split(counts[0])[0].matrix(), faces, tails.matrix()


def _read_binary(body: bytes, counts: list[int], width: int) -> _Columns:
    vertices, rest = read_binary(_vertex_element(counts[0], width), memoryview(body))
    face = Element("face", counts[1], [_CORNERS, Property("colour", _FLOAT, _INTEGER)])
    lists = read_binary(face, rest)[0].lists
    values = np.stack(list(vertices.columns.values()), axis=1, dtype=np.float64)
    return values, lists.get("corners"), lists["colour"].matrix() if lists else np.zeros((0, 0))


def _vertex_element(count: int, width: int) -> Element:
    return Element("vertex", count, [Property(str(i), _FLOAT) for i in range(width)])


def _colours(values: np.ndarray) -> np.ndarray | None:
    """OFF gives red, green and blue as fractions, or as whole numbers up to 255."""
    if values.shape[1] < 3:
        return None
    colours, whole = values[:, :3], values[:, :3].astype(np.uint8)
    return whole if values[:, :4].max() > 1 and np.array_equal(whole, colours) else colours


def _without_comments(text: bytes) -> bytes:
    return re.sub(rb"#[^\r\n]*", b"", text)
