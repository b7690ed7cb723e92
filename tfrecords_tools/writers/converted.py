"""A scene as a new binary PLY file, for formats that cannot gain a field."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfrecords_tools.conventions import SCENE_ATTRIBUTES
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.scenes import read_scene
from tfrecords_tools.scene import Scene
from tfrecords_tools.writers.labels import CONFIDENCE, LABEL, Labels, encode_names
from tfrecords_tools.writers.ply import property_line
from tfrecords_tools.writers.tables import stored


def write(source: Path, target: Path, labels: Labels, columns: str | None) -> None:
    """Writes what `read_scene` reads."""
    try:
        scene = read_scene(source, columns=columns)
    except InputError:  # Its old labels may be unusable.
        scene = read_scene(source, columns=columns, labels=False)
    labels.check_count(len(scene.points))
    fields = scene_fields(scene) | {LABEL: stored(labels.merged(scene.codes), np.int32)}
    if labels.confidence is not None:
        fields[CONFIDENCE] = labels.confidences()
    write_ply(target, fields, labels.class_names)


def scene_fields(scene: Scene) -> dict[str, np.ndarray]:
    """Double coordinates, and the attributes at the depth that their file declared."""
    fields = dict(zip("xyz", scene.points.T, strict=True))
    for name, values in scene.attributes.items():
        if name in scene.full_scales:
            values = values.astype(np.min_scalar_type(int(scene.full_scales[name])))
        fields |= dict(zip(SCENE_ATTRIBUTES[name], values.T, strict=True))
    return fields


def write_ply(
    target: Path, fields: Mapping[str, np.ndarray], class_names: Mapping[int, str]
) -> None:
    """Writes vertices with these properties."""
    types = [(name, values.dtype.newbyteorder("<")) for name, values in fields.items()]
    rows = np.rec.fromarrays(list(fields.values()), dtype=types)
    header = [
        b"ply",
        b"format binary_little_endian 1.0",
        *encode_names(class_names, b"comment "),
        b"element vertex %d" % len(rows),
        *(property_line(name, dtype) for name, dtype in types),
        b"end_header\n",
    ]
    with target.open("wb") as file:
        file.write(b"\n".join(header))
        file.write(rows.data)
