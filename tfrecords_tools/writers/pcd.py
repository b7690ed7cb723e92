"""PCD: the points gain fields. The encoding, the width and height and the viewpoint stay."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import lzf
import numpy as np

from tfrecords_tools.readers.number_lines import HEAD_BYTES, read_content
from tfrecords_tools.readers.scanners import pcd
from tfrecords_tools.writers.labels import Labels, decode_names, encode_names
from tfrecords_tools.writers.tables import Changes, plan_changes, read_table
from tfrecords_tools.writers.typed_rows import as_bytes, changed_lines, header_lines, typed

_LABEL_TYPE = np.uint32
"""That of PCL's own points with a label."""


def write(source: Path, target: Path, labels: Labels, columns: str | None) -> None:
    """Copies the file, with the changes to its fields."""
    table = read_table(source, columns)
    content = read_content(source)
    data = pcd.DATA.search(content)
    assert data is not None
    count, fields = pcd.parse_header(content[: data.start()])
    places = {field.name: place for place, field in enumerate(fields) if field.length == 1}
    changes = plan_changes(source, table, labels)
    changes = changes.moved([places.get(name, -1) for name in table.names])
    changes = typed(changes, [field.type for field in fields], _LABEL_TYPE)
    del table

    encoding, body = data[1].lower(), content[data.end() :]
    lengths = np.array([field.length for field in fields])
    sizes = np.array([field.type.itemsize for field in fields])
    # Text and compressed data may leave out the padding that the header lists.
    unpadded = lengths * [field.name != "_" for field in fields]
    with target.open("wb") as file:
        file.write(_header(content[: data.end()], fields, changes, labels.class_names))
        if encoding == b"ascii":
            full, short = ([0, *each.cumsum().tolist()] for each in (lengths, unpadded))
            lines = changed_lines(body, 0, changes, lambda w: short if len(w) < full[-1] else full)
            file.writelines(lines)
        elif encoding == b"binary":
            ends = np.cumsum(lengths * sizes)
            rows = np.frombuffer(body, np.uint8, count * ends[-1]).reshape(count, -1)
            file.write(np.hstack(_changed(np.split(rows, ends[:-1], axis=1), changes)).data)
        else:
            packed, size = struct.unpack_from("<II", body)
            values = np.frombuffer(lzf.decompress(body[8 : 8 + packed], size), np.uint8)
            ends = count * np.cumsum(
                (unpadded if size < count * lengths @ sizes else lengths) * sizes
            )
            body = b"".join(
                part.tobytes() for part in _changed(np.split(values, ends[:-1]), changes)
            )
            compressed = lzf.compress(body, len(body) + len(body) // 16 + 64)
            file.write(struct.pack("<II", len(compressed), len(body)) + compressed)


def class_names(source: Path) -> dict[int, str]:
    """The names in the header's comments."""
    return decode_names(read_content(source, HEAD_BYTES))


def _changed(parts: list[np.ndarray], changes: Changes) -> list[np.ndarray]:
    """The bytes of each field."""
    for place, values in changes.replaced.items():
        parts[place] = as_bytes(values)
    return parts + [as_bytes(values) for values in changes.added.values()]


def _header(
    header: bytes, fields: Sequence[pcd.Field], changes: Changes, names: Mapping[int, str]
) -> bytes:
    lines, line_end = header_lines(header)
    keys = [b"".join(line.lower().split()[:1]) for line in lines]
    first = keys.index(b"fields" if b"fields" in keys else b"columns")
    titles = lines[first].partition(b"#")[0].split()[1:]
    types, lengths = [field.type for field in fields], [field.length for field in fields]
    for place, values in changes.replaced.items():
        types[place] = values.dtype
    for place, name in changes.renamed.items():
        titles[place] = name.encode()
    for name, values in changes.added.items():
        titles.append(name.encode())
        types.append(values.dtype)
        lengths.append(1)
    described = [
        *encode_names(names, b"# "),
        b" ".join([b"FIELDS", *titles]),
        " ".join(["SIZE", *(str(kind.itemsize) for kind in types)]).encode(),
        " ".join(["TYPE", *(kind.kind.upper() for kind in types)]).encode(),
        " ".join(["COUNT", *map(str, lengths)]).encode(),
    ]
    lines[first] = line_end.join(described)
    kept = (
        line
        for line, key in zip(lines, keys, strict=True)
        if key not in (b"", b"size", b"type", b"count")
    )
    return b"".join(line + line_end for line in kept)
