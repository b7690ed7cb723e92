"""glTF 2 and GLB: the default scene's meshes, each where its node places it."""

import dataclasses
import functools
import io
from pathlib import Path
from typing import Any

import numpy as np
from trimesh import transformations

from tfrecords_tools.cloud import Fields
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.meshes import draco
from tfrecords_tools.readers.meshes.gltf_document import Document
from tfrecords_tools.readers.meshes.mesh import Mesh, as_fractions, check_indices, mesh_fields
from tfrecords_tools.readers.meshes.polygons import strip_triangles
from tfrecords_tools.readers.meshes.scene import Children, check_placements, place_parts

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_DRACO, _INSTANCING = "KHR_draco_mesh_compression", "EXT_mesh_gpu_instancing"
_IN_PLACE = np.eye(4)[None]

type _Json = dict[str, Any]
type _Key = tuple[Any, ...]
"""`("scene",)`, `("node", index)`, `("mesh", index)` or `("primitive", mesh, index)`."""


def read(path: Path, columns: str | None) -> Fields:
    """Samples all of the scene's surfaces together or, if it has none, reads its points."""
    scene = _Scene(Document(path))
    placed, load = place_parts(("scene",), scene.children, scene.size), functools.cache(scene.load)
    return mesh_fields([dataclasses.replace(load(key), matrix=_clean(m)) for key, m in placed])


@dataclasses.dataclass
class _Scene:
    document: Document
    instances: int = 0

    def children(self, key: _Key) -> Children[_Key]:
        """What a scene, node or mesh holds. The order decides the sample, so it must not change."""
        match key:
            case ("scene",):
                return self._nodes(self._roots())
            case ("node", index):
                node = self.document.item("nodes", index)
                own = [(("mesh", node["mesh"]), self._instances(node))] if "mesh" in node else []
                return [*own, *self._nodes(node.get("children", []))]
            case ("mesh", index):
                count = len(self.document.item("meshes", index).get("primitives", []))
                return [(("primitive", index, i), _IN_PLACE) for i in range(count)]
        return []

    def size(self, key: _Key) -> int:
        """The vertices or faces that a primitive claims. Lines count as nothing."""
        if key[0] != "primitive":
            return 0
        primitive, mode = self._primitive(key)
        attributes = primitive.get("attributes", {})
        if mode not in (_POINTS, _TRIANGLES, _STRIP, _FAN) or "POSITION" not in attributes:
            return 0
        if compressed := primitive.get("extensions", {}).get(_DRACO):
            return draco.check_size(io.BytesIO(self.document.view(compressed.get("bufferView"))))
        vertices = self.document.count(attributes["POSITION"])
        if "indices" not in primitive or mode == _POINTS:
            return vertices
        indices = self.document.count(primitive["indices"])
        return max(min(vertices, indices), indices // 3 if mode == _TRIANGLES else indices)

    def load(self, key: _Key) -> Mesh:
        """A primitive's mesh."""
        primitive, mode = self._primitive(key)
        values, faces = self._attributes(primitive)
        if faces is None and mode != _POINTS:
            count = len(values["POSITION"])
            if "indices" in primitive:
                indices = check_indices(self.document.array(primitive["indices"])[:, 0], count)
            else:
                indices = np.arange(count)
            if len(indices) < count:  # Many primitives may share one long list of vertices.
                values = {name: column[indices] for name, column in values.items()}
                indices = np.arange(len(indices))
            faces = _triangles(indices, mode)
        vertices = self._real(primitive["attributes"]["POSITION"], values["POSITION"])
        normals = as_fractions(values["NORMAL"]) if "NORMAL" in values and faces is None else None
        return Mesh.from_faces(vertices, faces, colours=values.get("COLOR_0"), normals=normals)

    def _attributes(self, primitive: _Json) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
        """The `(n, 3)` attributes that are of use, and the faces if Draco holds them."""
        accessors, stored, faces = primitive["attributes"], {}, None
        if compressed := primitive.get("extensions", {}).get(_DRACO):
            by_id, faces = draco.decode(self.document.view(compressed["bufferView"]), "unique_id")
            stored = {k: by_id[i] for k, i in compressed["attributes"].items() if i in by_id}
        for name in ("POSITION", "COLOR_0", "NORMAL"):
            if name in accessors and name not in stored:
                has_data = self.document.item("accessors", accessors[name]).keys() & {
                    "bufferView",
                    "sparse",
                }
                if has_data or name == "POSITION":
                    stored[name] = self.document.array(accessors[name])
        count, width = stored["POSITION"].shape
        if width < 3:
            raise InputError("has positions with fewer than three coordinates")
        return {
            k: v[:, :3] for k, v in stored.items() if len(v) == count and v.shape[1] >= 3
        }, faces

    def _primitive(self, key: _Key) -> tuple[_Json, int]:
        primitive = self.document.item("meshes", key[1])["primitives"][key[2]]
        return primitive, primitive.get("mode", _TRIANGLES)

    def _real(self, accessor: int, values: np.ndarray) -> np.ndarray:
        """The numbers that quantised values stand for."""
        normalized = self.document.item("accessors", accessor).get("normalized")
        return (as_fractions(values) if normalized else values).astype(np.float64)

    def _roots(self) -> list[int]:
        json = self.document.json
        if json.get("scenes"):
            return self.document.item("scenes", json.get("scene", 0)).get("nodes", [])
        children = {child for node in json.get("nodes", []) for child in node.get("children", [])}
        return [index for index in range(len(json.get("nodes", []))) if index not in children]

    def _nodes(self, indices: list[int]) -> Children[_Key]:
        nodes = [(i, self.document.item("nodes", i)) for i in reversed(dict.fromkeys(indices))]
        return [(("node", index), _node_matrix(node)[None]) for index, node in nodes]

    def _instances(self, node: _Json) -> np.ndarray:
        accessors = node.get("extensions", {}).get(_INSTANCING, {}).get("attributes", {})
        names = [name for name in ("TRANSLATION", "ROTATION", "SCALE") if name in accessors]
        if not names:
            return _IN_PLACE
        self.instances += max(self.document.count(accessors[name]) for name in names)
        check_placements(self.instances)
        values = {
            n.lower(): self._real(accessors[n], self.document.array(accessors[n])) for n in names
        }
        return _compose(**values)


def _triangles(indices: np.ndarray, mode: int) -> np.ndarray:
    if mode == _STRIP:
        return strip_triangles(indices)
    if mode == _FAN:
        return np.stack(np.broadcast_arrays(indices[:1], indices[1:-1], indices[2:]), axis=1)
    if len(indices) % 3:
        raise InputError("has triangles whose corners do not come in threes")
    return indices.reshape(-1, 3)


def _node_matrix(node: _Json) -> np.ndarray:
    sizes = {"matrix": 16, "translation": 3, "rotation": 4, "scale": 3}
    given = {name: np.array([node[name]], np.float64) for name in sizes if name in node}
    if any(v.shape != (1, sizes[k]) or not np.isfinite(v).all() for k, v in given.items()):
        raise InputError("has a node whose transform is not valid")
    matrix = given.pop("matrix", _IN_PLACE).reshape(4, 4).T
    matrix = matrix @ _compose(**given)[0] if given else matrix
    return _IN_PLACE[0] if _is_identity(matrix) else matrix


def _compose(**steps: np.ndarray) -> np.ndarray:
    """`(k, 4, 4)` matrices from any of `translation`, `rotation` and `scale`, with k rows each."""
    matrices = np.tile(_IN_PLACE, (max(map(len, steps.values())), 1, 1))
    if "rotation" in steps:
        matrices[:] = transformations.quaternion_matrix(steps["rotation"][:, [3, 0, 1, 2]])
    matrices[:, :3, :3] *= steps.get("scale", np.ones((1, 3)))[:, None]
    matrices[:, :3, 3] = steps.get("translation", 0)
    return matrices


def _clean(matrix: np.ndarray) -> np.ndarray | None:
    """Undoes the rounding of a rotation. Returns `None` for a matrix that moves nothing."""
    matrix = transformations.fix_rigid(matrix)
    return None if _is_identity(matrix) else matrix


def _is_identity(matrix: np.ndarray) -> bool:
    return bool(np.abs(matrix - _IN_PLACE).max() < 1e-8)
