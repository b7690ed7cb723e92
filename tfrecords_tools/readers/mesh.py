"""OBJ, STL and GLB, and the sampling of any mesh's surface."""

import io
from pathlib import Path

import numpy as np
import trimesh

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import ATTRIBUTES, check_count
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.decoding import open_text

SURFACE_POINTS = 4096


def read(path: Path, columns: str | None) -> Fields:
    """Samples all of a file's surfaces together or, if it has none, reads its points."""
    kind = path.suffix.lower()[1:]
    if kind == "obj":
        with open_text(path) as file:
            content = file.read().encode()
    else:
        content = path.read_bytes()
    if kind == "stl" and not _is_whole_stl(content):
        raise InputError("is cut off, or is not an STL file")
    # Given bytes instead of a path, trimesh opens no material or buffer file that they name.
    scene = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
    parts = scene.dump()
    meshes = [part for part in parts if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    if meshes:
        return sample_surface(trimesh.util.concatenate(meshes) if len(meshes) > 1 else meshes[0])
    clouds = [part for part in parts if isinstance(part, trimesh.PointCloud)]
    if not clouds:
        raise InputError("has no faces or points: it may be cut off or misnamed")
    fields = dict(zip("xyz", np.concatenate([c.vertices for c in clouds]).T, strict=True))
    if all(len(cloud.colors) == len(cloud.vertices) for cloud in clouds):
        colours = np.concatenate([cloud.colors for cloud in clouds])
        fields |= dict(zip(ATTRIBUTES["colour"], colours.T, strict=False))
    return fields


def sample_triangles(vertices: np.ndarray, faces: np.ndarray) -> Fields:
    """`sample_surface` for a mesh given as arrays."""
    return sample_surface(trimesh.Trimesh(vertices, faces, process=False))


def sample_surface(mesh: trimesh.Trimesh) -> Fields:
    """Draws points by area with a fixed seed, with face normals and any vertex or face colours."""
    check_count(len(mesh.faces), "faces")
    if mesh.faces.min() < 0 or mesh.faces.max() >= len(mesh.vertices):
        raise InputError("has a face that names a vertex which is not there")
    areas = np.nan_to_num(mesh.area_faces, posinf=0)
    if not areas.any():
        raise InputError("is a mesh of zero area, with no surface to sample")
    points, faces = trimesh.sample.sample_surface(mesh, SURFACE_POINTS, areas, seed=0)[:2]
    normals = trimesh.util.unitize(mesh.triangles_cross[faces])
    fields = dict(
        zip(("x", "y", "z", *ATTRIBUTES["normals"]), [*points.T, *normals.T], strict=True)
    )
    if isinstance(mesh.visual, trimesh.visual.ColorVisuals) and mesh.visual.defined:
        colours = mesh.visual.face_colors[faces]
        fields |= dict(zip(ATTRIBUTES["colour"], colours.T, strict=False))
    return fields


def _is_whole_stl(content: bytes) -> bool:
    binary_size = 84 + 50 * int.from_bytes(content[80:84], "little")
    return len(content) == binary_size or content.lower().rfind(
        b"endsolid"
    ) > content.lower().rfind(b"vertex")
