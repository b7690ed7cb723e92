"""PLY: the vertices gain properties. The encoding, comments and other elements stay."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from tfrecords_tools.readers.meshes import ply
from tfrecords_tools.readers.meshes.elements import Element, Table, read_binary
from tfrecords_tools.readers.number_lines import HEAD_BYTES, read_content
from tfrecords_tools.readers.ragged import ranges
from tfrecords_tools.writers.labels import Labels, decode_names, encode_names
from tfrecords_tools.writers.tables import Changes, plan_changes, read_table
from tfrecords_tools.writers.typed_rows import as_bytes, changed_lines, header_lines, typed


def write(source: Path, target: Path, labels: Labels, columns: str | None) -> None:
    """Copies the file, with the changes to its vertices."""
    table = read_table(source, columns)
    content = read_content(source)
    end = ply.END.search(content)
    assert end is not None
    encoding, elements = ply.parse_header(content[: end.start()])
    before = elements[: [element.name for element in elements].index("vertex")]
    vertex = elements[len(before)]
    names, types, _ = zip(*vertex.properties, strict=True)
    changes = plan_changes(source, table, labels).moved([names.index(n) for n in table.names])
    changes = typed(changes, types, np.int32)
    del table

    with target.open("wb") as file:
        file.write(_header(content[: end.end()], changes, labels.class_names))
        if encoding == "ascii":
            first, starts = sum(e.rows for e in before), functools.partial(_word_starts, vertex)
            file.writelines(changed_lines(content[end.end() :], first, changes, starts))
            return
        rest = memoryview(content)[end.end() :]
        for element in before:
            rest = read_binary(element, rest)[1]
        file.write(content[end.end() : len(content) - len(rest)])
        vertices, rest = read_binary(vertex, rest)
        order = ">" if encoding == "binary_big_endian" else "<"
        file.write(_binary_rows(vertex.rows, list(_parts(vertex, vertices, changes, order))).data)
        file.write(rest)


def class_names(source: Path) -> dict[int, str]:
    """The names in the header's comments."""
    return decode_names(read_content(source, HEAD_BYTES))


def property_line(name: str, dtype: np.dtype) -> bytes:
    """The header's line for one value of each vertex."""
    kind = next(kind for kind, code in ply.TYPES.items() if code == dtype.str[1:])
    return f"property {kind} {name}".encode()


def _header(header: bytes, changes: Changes, names: Mapping[int, str]) -> bytes:
    lines, line_end = header_lines(header)
    element, properties = [b""], []
    for number, line in enumerate(lines):
        words = line.lower().split()
        if words[:1] == [b"element"]:
            element = words[1:2]
        elif words[:1] == [b"property"] and element == [b"vertex"]:
            properties.append(number)
    for place, values in changes.replaced.items():
        name = lines[properties[place]].split(maxsplit=2)[2]
        lines[properties[place]] = property_line("", values.dtype) + name
    for place, new_name in changes.renamed.items():
        lines[properties[place]] = b" ".join(
            [*lines[properties[place]].split()[:2], new_name.encode()]
        )
    after = properties[-1] + 1
    lines[after:after] = [property_line(name, v.dtype) for name, v in changes.added.items()]
    after = next(i for i, line in enumerate(lines, 1) if line.lower().split()[:1] == [b"format"])
    lines[after:after] = encode_names(names, b"comment ")
    return b"".join(line + line_end for line in lines if line)


def _word_starts(vertex: Element, words: Sequence[bytes]) -> list[int]:
    starts = [0]
    for each in vertex.properties:
        items = 0 if each.size_type is None else int(float(words[starts[-1]]))
        starts.append(starts[-1] + 1 + items)
    return starts


def _parts(
    vertex: Element, table: Table, changes: Changes, order: str
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Each property's bytes and, for the items of a list, how many of them each row has."""
    for place, (name, _, size_type) in enumerate(vertex.properties):
        if size_type is None:
            yield as_bytes(changes.replaced.get(place, table.columns[name]), order), None
        else:
            lists = table.lists[name]
            yield as_bytes(lists.sizes.astype(size_type), order), None
            yield as_bytes(lists.values, order), lists.sizes * lists.values.itemsize
    for values in changes.added.values():
        yield as_bytes(values, order), None


def _binary_rows(count: int, parts: list[tuple[np.ndarray, np.ndarray | None]]) -> np.ndarray:
    if all(sizes is None for _, sizes in parts):
        return np.hstack([part for part, _ in parts])
    widths = [np.full(count, part.shape[1]) if sizes is None else sizes for part, sizes in parts]
    totals = np.sum(widths, axis=0)
    rows, places = np.empty(totals.sum(), np.uint8), totals.cumsum() - totals
    for (part, _), width in zip(parts, widths, strict=True):
        rows[ranges(places, width)] = part.ravel()
        places += width
    return rows
