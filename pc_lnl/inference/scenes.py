"""What a segmenter and its export share: from a file or an array to an answer for each point."""

import abc
import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
from numpy.typing import ArrayLike

from pc_lnl.config import Scales, ScenePreparation
from pc_lnl.inference.batching import full_precision
from pc_lnl.inference.model import Model
from pc_lnl.inference.tiling import BLOCK, Tile, Window, plan_windows
from tfrecords_tools.classes import Classes
from tfrecords_tools.conventions import SCENE_ATTRIBUTES, parse_unit, parse_up
from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import PathLike
from tfrecords_tools.progress import progress_bar
from tfrecords_tools.readers.scenes import count_rows, scene_chunks
from tfrecords_tools.scene import Scene

type SceneLike = PathLike | ArrayLike | Scene

type Receiver = Callable[[np.ndarray, np.ndarray], None]
"""Takes some rows of a scene, and their `(rows, classes)` probabilities."""

_IN_MEMORY_BYTES = 2**27
_MOST_THREADS = 3
_FEWEST_CELLS_ACROSS = 12
_FEWEST_POINTS_PER_BLOCK = 2


@dataclasses.dataclass(frozen=True)
class Labels:
    """A scene's answers, with a row for each row of its file.

    Attributes:
        codes: the first code of each point's likeliest class.
        confidence: that class's probability, as float16.
        labelled: false for points that are withheld, classified as noise or not finite.
    """

    codes: np.ndarray
    confidence: np.ndarray
    labelled: np.ndarray


class ScenePredictor(Model, abc.ABC):
    """Gives class probabilities for each point of a scene.

    Attributes:
        window_points: about the most points that the network sees at once.
        margin: how far a window looks beyond its own points, in cells.
    """

    window_points = 400_000
    margin = 24

    @property
    def classes(self) -> Classes:
        """The class names, with the codes that stand for them in files."""
        assert self.card.classes, "a scene model's card has codes"
        return self.card.classes

    @property
    def preparation(self) -> ScenePreparation:
        assert isinstance(self.card.preparation, ScenePreparation)
        return self.card.preparation

    @abc.abstractmethod
    def call(self, window: np.ndarray, corner: np.ndarray) -> np.ndarray:
        """The probabilities for finite raw rows, Z up, of a scene that starts at `corner`."""

    def predict(
        self, scene: SceneLike, up: str | None = None, columns: str | None = None, unit: str = "m"
    ) -> np.ndarray:
        """Returns `(points, classes)` probabilities, with a row for each row of the scene.

        A point that is withheld, classified as noise or not finite has no say in the others'
        answers, and gets the same probability for every class.

        >>> segmenter.predict("tile.laz")

        Args:
            scene: a path, or an `(n, 3)` array at any origin, with any attributes that the model
                uses as further columns. Return numbers and counts may be left out.
            up, columns: as for `Classifier.predict`.
            unit: that of a scene which states none: m, cm, mm, ft or us-ft.
        """
        with self._opened(scene, up, columns, unit) as (tile, size):
            classes = len(self.class_names)
            probabilities = np.full((size, classes), 1 / classes, np.float32)
            self._run(tile, probabilities.__setitem__)
        return probabilities

    def label(
        self,
        scene: SceneLike,
        up: str | None = None,
        columns: str | None = None,
        unit: str = "m",
        scratch: str | None = None,
    ) -> Labels:
        """As `predict`, but keeps only each point's likeliest class, in four bytes a point.

        A large scene is spooled to a file in the folder `scratch`, by default the system's.
        """
        firsts = np.array([own[0] for own in self.classes.codes])
        firsts = firsts.astype(np.result_type(*map(np.min_scalar_type, firsts)))
        with self._opened(scene, up, columns, unit, scratch) as (tile, size):
            labels = Labels(*(np.zeros(size, kind) for kind in (firsts.dtype, np.float16, bool)))

            def keep(rows: np.ndarray, probabilities: np.ndarray) -> None:
                best = probabilities.argmax(axis=1)
                labels.codes[rows], labels.labelled[rows] = firsts[best], True
                labels.confidence[rows] = np.take_along_axis(probabilities, best[:, None], 1)[:, 0]

            self._run(tile, keep)
        return labels

    @contextlib.contextmanager
    def _opened(
        self,
        scene: SceneLike,
        up: str | None,
        columns: str | None,
        unit: str,
        scratch: str | None = None,
    ) -> Iterator[tuple[Tile, int]]:
        """The scene's valid points, and how many rows it has."""
        settings, size, total = self.preparation, 0, None
        assert settings.cell_size, "a trained model has a cell size"
        chunks: Iterable[Scene]
        if isinstance(scene, str | os.PathLike):
            name, total = os.fspath(scene), count_rows(scene)
            chunks = scene_chunks(
                scene, up, columns, False, settings.attributes, self.card.conventions, unit
            )
        else:
            name = "the scene"
            chunks = [scene if isinstance(scene, Scene) else self._scene(scene, up, unit)]
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=scratch) as file:
            tile = Tile(file, settings.raw_channels, settings.cell_size)
            with progress_bar() as bar:
                reading = bar.add_task("reading", total=total)
                for chunk in chunks:
                    rows = np.flatnonzero(chunk.valid)
                    valid = chunk if chunk.valid.all() else chunk.take(rows)
                    with as_input_error(name, "does not suit the model"):
                        attributes = attribute_columns(valid, settings, self.card.scales)
                    tile.add(valid.points, attributes, size + rows)
                    size += len(chunk.points)
                    bar.update(reading, completed=size)
            if not isinstance(scene, Scene):
                _require_scene(name, tile, settings.cell_size)
            yield tile, size

    def _run(self, tile: Tile, receive: Receiver) -> None:
        margin = -(-self.margin // BLOCK)

        def one(window: Window) -> int:
            raw, own, rows = tile.read(window, margin)
            if len(own):
                receive(rows, self.call(raw, tile.corner)[own])
            return len(own)

        windows = plan_windows(*tile.blocks(), self.window_points, margin) if tile.count else []
        # Sorting and searching use one core each, so several windows run at once.
        threads = ThreadPoolExecutor(min(_MOST_THREADS, psutil.cpu_count(logical=False) or 1))
        with full_precision(), progress_bar() as bar, contextlib.ExitStack() as stack:
            stack.callback(threads.shutdown, cancel_futures=True)
            labelling = bar.add_task("labelling", total=tile.count)
            for done in threads.map(one, windows):
                bar.advance(labelling, done)

    def _scene(self, array: ArrayLike, up: str | None, unit: str) -> Scene:
        settings = self.preparation
        names = ["x", "y", "z", *(c for key in settings.attributes for c in SCENE_ATTRIBUTES[key])]
        widths = {len(names), len(names) - 2 * ("returns" in settings.attributes)}
        with as_input_error("the scene", "is not an array of points"):
            rows = np.asarray(array, np.float64)
            if rows.ndim != 2 or rows.shape[1] not in widths:
                raise InputError(
                    f"must have the columns {', '.join(names)}, not the shape {rows.shape}"
                )
        scene = Scene.from_fields(dict(zip(names, rows.T, strict=False)), settings.attributes)
        scene.points[:] *= parse_unit(unit)
        return scene.upright(parse_up(up or settings.up))


def attribute_columns(scene: Scene, settings: ScenePreparation, scales: Scales) -> np.ndarray:
    """The attributes that a model takes, side by side and in its scales. Absent returns are 0."""
    size = len(scene.points)
    found = {"returns": np.zeros((size, 2), np.float32), **scene.attributes}
    if lacking := [name for name in settings.attributes if name not in found]:
        raise InputError(f"has no {' or '.join(lacking)}, which the model needs")
    factors = {
        name: scales.factor(name, scene.full_scales.get(name)) for name in settings.attributes
    }
    return np.hstack([np.zeros((size, 0), np.float32), *(found[k] * x for k, x in factors.items())])


def _require_scene(name: str, tile: Tile, cell_size: float) -> None:
    """Refuses points that are far too few cells across, or far too many cells apart."""
    if not tile.count:
        raise InputError(f"{name}: has no point that is finite, not withheld and not noise")
    advice = "If it is one object, use pc-lnl predict; otherwise check --unit"
    if (size := np.max(tile.far_corner - tile.corner)) < _FEWEST_CELLS_ACROSS * cell_size:
        raise InputError(
            f"{name}: is {size:.3g} across, too small a scene for cells of {cell_size:g}. {advice}"
        )
    if tile.count < _FEWEST_POINTS_PER_BLOCK * len(tile.blocks()[1]):
        raise InputError(
            f"{name}: its points lie too far apart for cells of {cell_size:g}. {advice}"
        )
