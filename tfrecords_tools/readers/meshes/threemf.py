"""3MF: the objects on the build plate, in metres."""

import array
import dataclasses
import functools
import posixpath
import urllib.parse
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from xml.parsers import expat

import numpy as np

from tfrecords_tools.cloud import Fields
from tfrecords_tools.conventions import MAX_FILE_BYTES, MAX_POINTS, check_count
from tfrecords_tools.errors import InputError
from tfrecords_tools.readers.meshes.mesh import Mesh, mesh_fields
from tfrecords_tools.readers.meshes.scene import Children, check_placements, place_parts

MAX_RATIO = 200
"""How many times its packed size a large model may be. Real meshes pack about tenfold."""

_METRES = {
    "micron": 1e-6,
    "millimeter": 1e-3,
    "centimeter": 1e-2,
    "inch": 0.0254,
    "foot": 0.3048,
    "meter": 1.0,
}

type _Key = tuple[str, str | None]
"""A model's path in the archive, and the id of an object in it, or `None` for its build."""


@dataclasses.dataclass
class _Object:
    vertices: array.array = dataclasses.field(default_factory=lambda: array.array("d"))
    triangles: array.array = dataclasses.field(default_factory=lambda: array.array("d"))
    children: list[tuple[_Key, np.ndarray]] = dataclasses.field(default_factory=list)


class _Model:
    """The objects of one model file, collected as its elements stream by."""

    def __init__(self, path: str) -> None:
        self.path, self.unit, self.references = path, _METRES["millimeter"], 0
        self.current = _Object()
        self.objects: dict[str | None, _Object] = {None: _Object()}

    def add(self, tag: str, given: dict[str, str]) -> None:
        match tag.rpartition(":")[2]:
            case "triangle":
                corners = float(given["v1"]), float(given["v2"]), float(given["v3"])
                self.current.triangles.extend(corners)
            case "vertex":
                position = float(given["x"]), float(given["y"]), float(given["z"])
                self.current.vertices.extend(position)
                if len(self.current.vertices) > 3 * MAX_POINTS:
                    check_count(len(self.current.vertices) // 3, "vertices or more")
            case "object":
                self.current = self.objects[given["id"]] = _Object()
                if given.get("type") == "other":  # A slicer's modifier, which is not printed.
                    self.current = _Object()
            case "component":
                self.current.children.append(self._reference(given))
            case "item":
                self.objects[None].children.append(self._reference(given))
            case "model":
                if (unit := given.get("unit", "millimeter")) not in _METRES:
                    raise InputError(f"has the unit {unit[:30]!r}, which 3MF does not define")
                self.unit = _METRES[unit]

    def _reference(self, given: dict[str, str]) -> tuple[_Key, np.ndarray]:
        self.references += 1
        check_placements(self.references)
        matrix = np.eye(4)
        if words := given.get("transform", "").split():
            matrix[:3] = np.array(words, np.float64).reshape(4, 3).T
            matrix[:3, 3] *= self.unit
        paths = [value for name, value in given.items() if name.endswith(":path")]
        return (_member(paths[0]) if paths else self.path, given["objectid"]), matrix[None]


def read(path: Path, columns: str | None) -> Fields:
    """Samples the surfaces of all build items together."""
    if not zipfile.is_zipfile(path):
        raise InputError(
            "is not a whole ZIP archive, as 3MF must be: it may be cut off or misnamed"
        )
    try:
        with zipfile.ZipFile(path) as archive:
            package = _Package(archive, path.stat().st_size)
            placed = place_parts(package.build(), package.children, package.size)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError):
        raise InputError("is a damaged ZIP archive") from None
    load = functools.cache(package.load)
    return mesh_fields([dataclasses.replace(load(key), matrix=matrix) for key, matrix in placed])


class _Package:
    """Parses each model in the archive when it is first needed."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self.archive, self.models = archive, dict[str, _Model]()
        self.members = {_member(member.filename): member for member in archive.infolist()}
        self.room = min(MAX_FILE_BYTES, max(MAX_RATIO * size, 2**22))

    def build(self) -> _Key:
        targets = []

        def add(tag: str, given: dict[str, str]) -> None:
            if given.get("Type", "").endswith("/3dmodel"):
                targets.append(_member(given["Target"]))

        if "_rels/.rels" in self.members:
            self._parse("_rels/.rels", add)
        return targets[0] if targets else "3d/3dmodel.model", None

    def children(self, key: _Key) -> Children[_Key]:
        return self._object(key).children

    def size(self, key: _Key) -> int:
        found = self._object(key)
        return max(len(found.vertices), len(found.triangles)) // 3

    def load(self, key: _Key) -> Mesh:
        found = self._object(key)
        vertices = np.reshape(found.vertices, (-1, 3)) * self.models[key[0]].unit
        return Mesh.from_faces(vertices, np.reshape(found.triangles, (-1, 3)))

    def _object(self, key: _Key) -> _Object:
        path, name = key
        if path not in self.models:
            self.models[path] = _Model(path)
            self._parse(path, self.models[path].add)
        if name not in self.models[path].objects:
            raise InputError("refers to an object that is not there")
        return self.models[path].objects[name]

    def _parse(self, path: str, add: Callable[[str, dict[str, str]], None]) -> None:
        if (member := self.members.get(path)) is None:
            raise InputError(f"has no model {path[:80]!r}: it may be damaged or misnamed")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("is packed with a method that 3MF does not allow; use Deflate")
        if member.flag_bits & 1 or member.header_offset < 0:
            raise InputError("is an encrypted or damaged ZIP archive")
        # `zipfile` unpacks no more than a member's stated size.
        self.room -= member.file_size
        if self.room < 0:
            raise InputError(
                f"unpacks to more than the limit of {MAX_RATIO} times its size, "
                f"or of {MAX_FILE_BYTES // 2**30} GiB"
            )
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.StartDoctypeDeclHandler = add, _refuse_doctype
        try:
            with self.archive.open(member) as file:
                while block := file.read(2**20):
                    parser.Parse(block)
            parser.Parse(b"", True)
        except InputError:
            raise
        except (expat.ExpatError, LookupError, ValueError):
            raise InputError(
                f"line {parser.CurrentLineNumber:,} of {path[:80]!r} is not valid 3MF"
            ) from None


def _member(name: str) -> str:
    """Names in the archive count from its top, and ignore letter case."""
    return posixpath.normpath(urllib.parse.unquote(name).replace("\\", "/")).lstrip("/").lower()


def _refuse_doctype(*declaration: object) -> None:
    raise InputError("has a DOCTYPE, which 3MF does not allow")
