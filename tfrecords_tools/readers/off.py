"""OFF, including ModelNet's files whose counts are fused to the keyword."""

import io
import re
from pathlib import Path

import numpy as np
from trimesh.exchange.off import load_off

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import check_count
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.decoding import open_text
from tfrecords_tools.readers.mesh import sample_triangles

_HEADER = re.compile(r"\s*[CN]{0,2}OFF\s*(\d+)[ \t]+(\d+).*", re.IGNORECASE)


def read(path: Path, columns: str | None) -> Fields:
    """Samples the surface, or reads the vertices if the file announces no faces."""
    with open_text(path) as file:
        text = re.sub(r"#.*", "", file.read())
    header = _HEADER.match(text)
    if header is None:
        raise InputError("does not start with OFF and its counts: it may be misnamed")
    vertices, faces = int(header[1]), int(header[2])
    check_count(max(vertices, faces), "vertices or faces")
    body = text[header.end() :].strip()

    # trimesh accepts a file that ends early.
    lines = body.count("\n") + 1 - len(re.findall(r"\n[ \t]*(?=\n)", body))
    last = body.rpartition("\n")[2].split()
    if lines < vertices + faces or (faces and last[0].isdecimal() and len(last) <= int(last[0])):
        raise InputError(f"is cut off: it announces {vertices:,} vertices and {faces:,} faces")
    mesh = load_off(io.StringIO(f"OFF\n{vertices} {faces}\n{body}"))
    if faces == 0:
        return dict(zip("xyz", np.transpose(mesh["vertices"]), strict=True))
    return sample_triangles(mesh["vertices"], mesh["faces"])
