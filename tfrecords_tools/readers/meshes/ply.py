"""PLY: points or a mesh, as text or binary."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import ATTRIBUTES, check_count
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.columns import has_axes, named_fields, roles
from tfrecords_tools.readers.meshes.elements import Element, Property, Table, read_binary, read_text
from tfrecords_tools.readers.meshes.mesh import Mesh, mesh_fields
from tfrecords_tools.readers.meshes.polygons import strip_triangles
from tfrecords_tools.readers.number_lines import HEAD_BYTES, as_declared, parse_rows, read_content
from tfrecords_tools.readers.ragged import Ragged

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
    "float16": "f2",
    "float32": "f4",
    "float64": "f8",
    **{f"{kind}{8 * n}": f"{kind[0]}{n}" for kind in ("int", "uint") for n in (1, 2, 4, 8)},
}
END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r*\n|\r|\Z)", re.IGNORECASE)


def read(path: Path, columns: str | None) -> Fields:
    """Samples the surface if the file has faces, and otherwise reads its vertices."""
    tables = _read_tables(path)
    fields = named_fields(tables["vertex"].columns)
    if "face" in tables:
        faces, face_colours = _indices(tables["face"]), _colours(tables["face"].columns)
    elif "tristrips" in tables:
        faces, face_colours = _unstrip(_indices(tables["tristrips"])), None
    else:
        return fields
    vertices = np.stack([fields[axis] for axis in "xyz"], axis=1, dtype=np.float64)
    mesh = Mesh.from_faces(vertices, faces, colours=_colours(fields), face_colours=face_colours)
    return mesh_fields([mesh]) if len(mesh.triangles) else fields


def read_rows(path: Path, columns: str | None) -> Fields:
    """Reads the vertices, whether or not the file has faces."""
    return named_fields(_read_tables(path)["vertex"].columns)


def _read_tables(path: Path) -> dict[str, Table]:
    head = read_content(path, HEAD_BYTES)
    if head.lstrip()[:3].lower() != b"ply":
        raise InputError("does not start with 'ply': it may be misnamed")
    if (end := END.search(head)) is None:
        raise InputError("has no end_header line: it is cut off or damaged")
    encoding, elements = parse_header(head[: end.start()])
    if encoding == "ascii":
        return _read_text(elements, read_content(path)[end.end() :])
    return _read_binary(elements, read_content(path), end.end())


def parse_header(header: bytes) -> tuple[str, list[Element]]:
    """The encoding, and the elements that have any values."""
    encoding, elements, seen = "", [], set()
    for line in header.splitlines():
        match words := line.decode(errors="replace").lower().split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                check_count(int(count[:30]), f"{name[:30]!r} rows")
                elements.append(Element(name, int(count), []))
            case ["property", *_] if (
                encoding and elements and (found := _property(words, encoding))
            ):
                if (key := (len(elements), found.name)) in seen:
                    found = found._replace(name=f"unused {len(elements[-1].properties)}")
                seen.add(key)
                elements[-1].properties.append(found)
            case ["format" | "element" | "property", *_]:
                raise InputError(f"has the header line {' '.join(words)[:60]!r}, which is not PLY")
    elements = [each for each in elements if each.rows and (each.properties or each.name == "face")]
    vertex = [element for element in elements if element.name == "vertex"]
    if not vertex:
        raise InputError("has no points")
    if len({element.name for element in elements}) < len(elements):
        raise InputError("its header names an element twice")
    if not has_axes([each.name for each in vertex[0].properties if each.size_type is None]):
        raise InputError("its vertices lack one of the properties x, y and z")
    return encoding, elements


def _property(words: list[str], encoding: str) -> Property | None:
    order = _BYTE_ORDERS[encoding]
    match words[1:]:
        case ["list", size, kind, name] if kind in TYPES and TYPES.get(size, "f")[0] != "f":
            return Property(name, np.dtype(order + TYPES[kind]), np.dtype(order + TYPES[size]))
        case [kind, *name] if kind in TYPES and name:
            return Property(" ".join(name), np.dtype(order + TYPES[kind]))
    return None


def _read_text(elements: list[Element], body: bytes) -> dict[str, Table]:
    lines, tables = parse_rows(body, sum(element.rows for element in elements)), {}
    for element in elements:
        table, lines = read_text(element, lines)
        types = {each.name: each.type for each in element.properties}
        tables[element.name] = Table(as_declared(table.columns, types), table.lists)
    return tables


def _read_binary(elements: list[Element], content: bytes, start: int) -> dict[str, Table]:
    rest, tables = memoryview(content)[start:], {}
    for element in elements:
        tables[element.name], rest = read_binary(element, rest)
    # Padding is harmless, but two kinds of damage also leave bytes over, and shift the values.
    is_converted = rest and content.count(b"\n") == content.count(b"\r\n")
    if is_converted and len(rest) == content.count(b"\r\n", start):
        raise InputError("is binary, but its line ends were converted; copy it again as binary")
    fills_rows = any(element.rows > 64 and len(rest) % element.rows == 0 for element in elements)
    if fills_rows and bytes(rest).strip(b"\0\r\n\t "):
        raise InputError("has a wrong header: its rows are longer than it declares")
    return tables


def _indices(table: Table) -> Ragged:
    names = [name for name in table.lists if name in ("vertex_indices", "vertex_index")]
    if not names and len(table.lists) != 1:
        raise InputError("its faces have no list named vertex_indices")
    return table.lists[(names or list(table.lists))[0]]


def _unstrip(strips: Ragged) -> Ragged:
    """The triangles of strips, each of which ends with its row or with -1."""
    indices = np.insert(strips.values.astype(np.float64), strips.starts, -1)
    return Ragged.from_matrix(strip_triangles(indices))


def _colours(columns: Mapping[str, np.ndarray]) -> np.ndarray | None:
    places, values = roles(list(columns)), list(columns.values())
    if not places.keys() >= set(ATTRIBUTES["colour"]):
        return None
    return np.stack([values[places[name]] for name in ATTRIBUTES["colour"]], axis=1)
