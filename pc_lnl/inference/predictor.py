"""What a classifier, an export and a server's client share: from files and arrays to answers."""

import abc
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pc_lnl.inference.model import Model
from tfrecords_tools.cloud import Cloud
from tfrecords_tools.conventions import ATTRIBUTES, ROTATIONS_TO_Z, check_count, parse_up
from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import PathLike
from tfrecords_tools.readers import read_cloud
from tfrecords_tools.readers.arrays import array_fields

type CloudLike = PathLike | ArrayLike | Cloud


class Outputs(NamedTuple):
    """What a model gives for some clouds.

    Attributes:
        rows: one for each cloud.
        refusals: by row, the reason why one cannot be trusted. It may then be NaN.
        novelty: of each cloud, if the model can tell an unknown kind.
    """

    rows: np.ndarray
    refusals: dict[int, str]
    novelty: np.ndarray | None = None


class Predictor(Model, abc.ABC):
    """Gives class probabilities for raw clouds."""

    @property
    def input_up(self) -> str:
        """The up axis that `predict_raw` expects. An export's is that of the training files."""
        return self.preparation.up

    def predict(
        self,
        clouds: Iterable[CloudLike] | CloudLike,
        up: str | None = None,
        columns: str | None = None,
    ) -> np.ndarray:
        """Returns `(clouds, classes)` probabilities.

        >>> classifier.predict(["chair.off", points], up="y")

        Args:
            clouds: paths, or `(n, 3)` arrays of any size, units and origin, with any attributes
                that the model uses as further columns. A single cloud counts as a list of one.
            up: the clouds' up axis. By default it is their format's own, such as glTF's Y, and
                otherwise that of the training files.
            columns: where tables keep their coordinates. By default their header says, and
                otherwise they are where the training files had them.
        """
        return self._for_each(self.predict_raw, clouds, up, columns).rows

    def novelty(
        self,
        clouds: Iterable[CloudLike] | CloudLike,
        up: str | None = None,
        columns: str | None = None,
    ) -> np.ndarray:
        """Returns how unlike the training clouds each one is. Above 1, it is of an unknown kind.

        It takes what `predict` takes.

        >>> classifier.novelty(["chair.off", points]) > 1
        """
        novelty = self._for_each(self.predict_raw, clouds, up, columns).novelty
        if novelty is None:
            raise InputError("the model keeps no summary of its training clouds; train it again")
        return novelty

    def _for_each(
        self,
        run: Callable[[Iterable[np.ndarray]], Outputs],
        clouds: Iterable[CloudLike] | CloudLike,
        up: str | None,
        columns: str | None,
    ) -> Outputs:
        single = isinstance(clouds, str | os.PathLike | Cloud) or getattr(clouds, "ndim", 0) == 2
        items: Iterable[CloudLike] = [clouds] if single else clouds  # type: ignore[assignment,list-item]
        names = []

        def raw() -> Iterator[np.ndarray]:
            for i, item in enumerate(items):
                names.append(item if isinstance(item, str | os.PathLike) else f"cloud {i}")
                yield self.read(item, up, columns, name=f"cloud {i}")

        outputs = run(raw())
        for i, reason in outputs.refusals.items():
            raise InputError(f"{names[i]}: {reason}")
        return outputs

    def open(self, file: PathLike, up: str | None = None, columns: str | None = None) -> Cloud:
        """Reads a file as the training files were read, unless told otherwise."""
        attributes, defaults = self.preparation.attributes, self.card.conventions
        return read_cloud(file, columns, attributes, up=up, defaults=defaults)

    def read(
        self,
        item: CloudLike,
        up: str | None = None,
        columns: str | None = None,
        name: str = "cloud",
    ) -> np.ndarray:
        """Checks one cloud and returns it as `predict_raw` takes it."""
        attributes = self.preparation.attributes
        if isinstance(item, str | os.PathLike):
            name, item = os.fspath(item), self.open(item, up, columns)
        with as_input_error(name, "is not an array of points"):
            cloud = item if isinstance(item, Cloud) else self._from_array(np.asarray(item), columns)
            if lacking := [key for key in attributes if key not in cloud.attributes]:
                raise InputError(f"has no {' or '.join(lacking)}, which the model needs")
        cloud = self.rescaled(self._rotated(cloud, up))
        if not attributes:
            return cloud.points
        return np.hstack([cloud.points, *(cloud.attributes[key] for key in attributes)])

    def rescaled(self, cloud: Cloud) -> Cloud:
        """Brings colours and intensities of a declared depth to the model's scale."""
        attributes = {
            name: values * np.float64(self.card.scales.factor(name, cloud.full_scales.get(name)))
            for name, values in cloud.attributes.items()
        }
        return dataclasses.replace(cloud, attributes=attributes, full_scales={})

    @abc.abstractmethod
    def predict_raw(self, clouds: Iterable[np.ndarray]) -> Outputs:
        """`predict` for float64 arrays of `preparation.raw_channels` columns, taken one by one."""

    def _rotated(self, cloud: Cloud, up: str | None) -> Cloud:
        """One rotation, if any, to `input_up`. `up` names an axis of the cloud's file."""
        read_as = cloud.source_up if cloud.is_upright else "z"
        up = parse_up(up or (read_as if cloud.is_upright else self.preparation.up))
        undo, redo, onward = (np.array(ROTATIONS_TO_Z[x]) for x in (read_as, up, self.input_up))
        rotation = undo.T @ redo @ onward.T
        return cloud if (rotation == np.eye(3)).all() else cloud.transformed(rotation)

    def _from_array(self, array: np.ndarray, columns: str | None) -> Cloud:
        settings = self.preparation
        if columns is None and array.ndim == 2 and array.shape[1] == settings.raw_channels:
            check_count(len(array))
            names = ["x", "y", "z", *(c for key in settings.attributes for c in ATTRIBUTES[key])]
            return Cloud.from_fields(dict(zip(names, np.asarray(array, float).T, strict=True)))
        fields = array_fields(array, self.card.conventions.columns_for(columns))
        return Cloud.from_fields(fields, settings.attributes)
