"""Finds the shapes in a folder that are most like a given one."""

import contextlib
import dataclasses
import hashlib
import logging
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pc_lnl.inference.batching import BatchRunner
from pc_lnl.inference.classifier import Classifier
from pc_lnl.inference.fingerprints import FREQUENCIES, PROFILE_SHARE, fingerprinter, principal_poses
from pc_lnl.inference.loading import load_classifier
from pc_lnl.inference.predictor import CloudLike
from pc_lnl.models.shipped import DEFAULT_CLASSIFIER, SHIPPED
from tfrecords_tools.conversion import cache_folder
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, atomic
from tfrecords_tools.progress import progress_bar
from tfrecords_tools.sources.folders import cloud_files

log = logging.getLogger(__name__)

_SAVE_EVERY = 5000
"""New files, so that an interrupted job keeps most of its work."""


@dataclasses.dataclass(frozen=True)
class Match:
    """A file, and the cosine of the angle between its vector and the query's."""

    file: str
    similarity: float


class ShapeIndex:
    """A folder's shapes, ready to be searched. They are cached, and a changed file is read again.

    >>> pc_lnl.ShapeIndex("parts", orientation="any").query("scan.ply", top=3)

    Args:
        folder: holds clouds or meshes, at any depth.
        model: a classifier, or where to load one from.
        orientation: `"upright"`, or `"any"` for shapes that may lie any way up.
        up, columns: how to read the folder's files and the queries, as for `Classifier.predict`.

    Attributes:
        files: those that could be read.
        vectors: a row of length 1 for each, as `fingerprinter` makes them.
        problems: a message for each of the others.
    """

    def __init__(
        self,
        folder: PathLike,
        model: PathLike | Classifier = SHIPPED[DEFAULT_CLASSIFIER],
        orientation: str = "upright",
        up: str | None = None,
        columns: str | None = None,
    ) -> None:
        if orientation not in ("upright", "any"):
            raise InputError(f"orientation must be upright or any, not {orientation!r}")
        if not Path(folder).is_dir():
            raise InputError(f"{folder}: is not a folder")
        self.model = model if isinstance(model, Classifier) else load_classifier(model)
        self._runner = BatchRunner(fingerprinter(self.model.describer()), self.model.card)
        self._tumbled, self._reading = orientation == "any", (up, columns)
        self.problems: list[str] = []
        stamps = {_stamp(file, Path(folder)): str(file) for file in cloud_files(Path(folder))}
        known = self._updated(self._cache_file(Path(folder)), stamps)
        if not known:
            raise InputError(
                self.problems[0] if self.problems else f"{folder}: holds no clouds or meshes"
            )
        self.files = [file for stamp, file in stamps.items() if stamp in known]
        self.vectors = np.array([known[x] for x in stamps if x in known], np.float32)

    def query(self, cloud: CloudLike, top: int = 5) -> list[Match]:
        """The `top` most alike files for a path or an array, the best first."""
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}")
        rows, refusals, _ = self._runner.outputs(self._poses(cloud, every=True))
        for reason in refusals.values():
            raise InputError(f"{cloud if isinstance(cloud, str | Path) else 'cloud'}: {reason}")
        similarities = (rows @ self.vectors.T).max(axis=0).clip(-1, 1)
        best = np.argpartition(-similarities, min(top, len(self.files)) - 1)[:top]
        ranked = sorted(best.tolist(), key=lambda i: (-similarities[i], i))
        return [Match(self.files[i], float(similarities[i])) for i in ranked]

    def _poses(self, cloud: CloudLike, every: bool) -> list[np.ndarray]:
        raw = self.model.read(cloud, *self._reading)
        return (
            principal_poses(raw, self.model.preparation.normals, every) if self._tumbled else [raw]
        )

    def _updated(self, cache: Path, files: dict[str, str]) -> dict[str, np.ndarray]:
        """The vectors of the files by their stamps, from the cache as far as it has them."""
        stored, damage = {}, (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
        with contextlib.suppress(*damage), cache.open("rb") as file, np.load(file) as arrays:
            stored = dict(zip(arrays["stamps"].tolist(), arrays["vectors"], strict=True))
        known = {stamp: stored[stamp] for stamp in files if stamp in stored}
        if new := [stamp for stamp in files if stamp not in known]:
            log.info("describing %d shapes", len(new))
        with progress_bar() as bar:
            task = bar.add_task("describing", total=len(new))
            for start in range(0, len(new), _SAVE_EVERY):
                some, count = {x: files[x] for x in new[start : start + _SAVE_EVERY]}, len(known)
                known |= self._described(some, lambda: bar.advance(task))
                if len(known) > count:
                    with atomic(cache) as draft:
                        np.savez(draft, stamps=list(known), vectors=list(known.values()))
        return known

    def _described(
        self, files: dict[str, str], advance: Callable[[], None]
    ) -> dict[str, np.ndarray]:
        read = []

        def clouds() -> Iterator[np.ndarray]:
            for stamp, file in files.items():
                try:
                    (cloud,) = self._poses(file, every=False)
                except InputError as error:
                    self.problems.append(str(error))
                else:
                    read.append(stamp)
                    yield cloud
                advance()

        rows, refusals, _ = self._runner.outputs(clouds())
        self.problems += [f"{files[read[i]]}: {reason}" for i, reason in refusals.items()]
        return {read[i]: row for i, row in enumerate(rows) if i not in refusals}

    def _cache_file(self, folder: Path) -> Path:
        """One for each folder, model and way of reading."""
        about = folder.resolve(), self._tumbled, self._reading, self.model.card, PROFILE_SHARE
        digest = hashlib.blake2b(ascii(about).encode(), digest_size=12)
        for weights in (FREQUENCIES, *self.model.model.get_weights()):
            digest.update(weights.tobytes())
        return cache_folder() / "descriptors" / f"{digest.hexdigest()}.npz"


def _stamp(file: Path, folder: Path) -> str:
    status = file.stat()
    facts = str(file.relative_to(folder)), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return hashlib.blake2b(ascii(facts).encode(), digest_size=12).hexdigest()
