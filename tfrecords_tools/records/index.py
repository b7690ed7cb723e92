"""A converted data set: TFDS shards, and an index that describes them without TensorFlow."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tfrecords_tools.classes import Classes
from tfrecords_tools.cloud import Cloud
from tfrecords_tools.conventions import CLASSIFICATION, Conventions
from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import PathLike, read_versioned, write_json
from tfrecords_tools.records import integrity, migrations
from tfrecords_tools.records.copies import find_copies, with_distinctions
from tfrecords_tools.records.signatures import decode, encode, measure, sign
from tfrecords_tools.records.splits import find_duplicate_groups, split_order
from tfrecords_tools.scene import Scene
from tfrecords_tools.sources.base import split_name

if TYPE_CHECKING:
    import tensorflow as tf

FORMAT_VERSION = 3
INDEX = "index.json"


@dataclasses.dataclass(frozen=True, slots=True)
class Summary:
    """One cloud's line in the index. `count` and `extent` are those of all its points, Z up.

    An index of format 1 has neither `signature` nor `attribute_checksum`.

    An area of a scene has no `signature`, its `label` is its stratum, and its checksum covers its
    codes too. It alone has the rest: the id of its `file`, its points of each class, the lowest
    `corner` of its bounding box, and the horizontal surface that it covers.
    """

    id: str
    label: int
    split: str
    group: str | None
    digest: str
    count: int
    extent: Sequence[float]
    attributes: Sequence[str]
    signature: str = dataclasses.field(default="", repr=False)
    attribute_checksum: int = 0
    file: str = ""
    class_counts: Sequence[int] = dataclasses.field(default_factory=list)
    corner: Sequence[float] = dataclasses.field(default_factory=list)
    footprint: float = 0


@dataclasses.dataclass(frozen=True)
class Records:
    """A converted data set. A *row* is a cloud's position in `clouds`.

    For segmentation, each cloud is an *area*: a scene's file, or a part of a large one.

    Attributes:
        path: the folder, which `tfds.builder_from_directory` also opens.
        class_names: by label number.
        clouds: a summary of each.
        up: the up axis of the source's files that state none. The records stand along +Z.
        columns: how the source's tables were read.
        overridden_formats: those whose own up axis gave way to `up`.
        full_scales: the value of full colour and of full intensity, where that is known.
        test_was_cut: whether the source had no test split, so that conversion cut one.
        skipped: what is wrong with each cloud that was left out as unreadable.
        source_stamp: changes when the source's files or the options do.
        format_1_fingerprint: what `fingerprint` was for this data in format 1.
        checksums: of the shards, by file name. Format 1 has none.
        task: `"classification"` for objects, or `"segmentation"` for scenes.
        class_codes: for scenes, the codes of each class. See `classes`.
        label_field: for scenes, the field that held the codes, if the user named it.
    """

    path: Path
    class_names: Sequence[str]
    clouds: Sequence[Summary] = dataclasses.field(repr=False)
    up: str
    columns: str | None
    overridden_formats: Sequence[str]
    full_scales: Mapping[str, float]
    test_was_cut: bool
    skipped: Sequence[str]
    source_stamp: str
    format_1_fingerprint: str
    checksums: Mapping[str, int] = dataclasses.field(default_factory=dict, repr=False)
    task: str = CLASSIFICATION
    class_codes: Sequence[Sequence[int]] = ()
    label_field: str | None = None

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Reads a converted folder's index."""
        index = Path(path) / INDEX
        stored = read_versioned(index, FORMAT_VERSION)
        with as_input_error(index, "is damaged"):
            stored = migrations.upgrade_index(stored, stored.pop("format_version"))
            stored["clouds"] = [Summary(*line) for line in stored["clouds"]]
            return cls(Path(path), **stored)

    def write_index(self) -> None:
        """Writes what `open` reads."""
        stored = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)[1:]}
        stored["clouds"] = [[getattr(c, name) for name in Summary.__slots__] for c in self.clouds]
        write_json(self.path / INDEX, {"format_version": FORMAT_VERSION, **stored}, indent=None)

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """Each row's label number. That of an area is its rarest well-represented class."""
        return np.array([cloud.label for cloud in self.clouds])

    @functools.cached_property
    def classes(self) -> Classes:
        """The classes with their codes in the files. An object's code is its label number."""
        codes = self.class_codes or [[label] for label in range(len(self.class_names))]
        return Classes(tuple(self.class_names), tuple(map(tuple, codes)))

    @functools.cached_property
    def class_counts(self) -> np.ndarray:
        """`(rows, classes)`: each area's points of each class. An object counts once."""
        if self.task == CLASSIFICATION:
            return np.equal.outer(self.labels, range(len(self.class_names))).astype(np.int64)
        return np.array([cloud.class_counts for cloud in self.clouds], np.int64)

    @functools.cached_property
    def files(self) -> np.ndarray:
        """The id of each area's file, or an object's own id."""
        return np.array([cloud.file or cloud.id for cloud in self.clouds], object)

    @property
    def conventions(self) -> Conventions:
        """What a model that is trained on these records stores."""
        return Conventions(self.up, self.columns, tuple(self.overridden_formats))

    @functools.cached_property
    def signatures(self) -> list[bytes]:
        """Each row's signatures."""
        clouds = self._complete_clouds
        with as_input_error(self.path / INDEX, "is damaged"):
            return [decode(cloud.signature) for cloud in clouds]

    @functools.cached_property
    def copies(self) -> np.ndarray:
        """For each row, a number that it shares with its copies. Those of an area are exact."""
        if self.task != CLASSIFICATION:
            return np.unique([cloud.digest for cloud in self.clouds], return_inverse=True)[1]
        return find_copies(self.signatures)

    @functools.cached_property
    def duplicate_groups(self) -> np.ndarray:
        """A number that copies, and clouds of one group, share.

        It does not change when other clouds come or go, and so neither do splits that follow it.
        """
        groups, digests = [c.group for c in self.clouds], [c.digest for c in self.clouds]
        return find_duplicate_groups(self.copies, groups, digests)

    @functools.cached_property
    def splits(self) -> list[str]:
        """The splits' names: train, validation, the folds in order, test."""
        return sorted({cloud.split for cloud in self.clouds}, key=split_order)

    @property
    def folds(self) -> list[str]:
        """The names of those splits that are folds."""
        return [split for split in self.splits if split.startswith("fold")]

    @property
    def held_out_split(self) -> str | None:
        """What a single run keeps for testing: the test split or, failing that, the last fold."""
        return "test" if "test" in self.splits else next(reversed(self.folds), None)

    def require_attributes(self, attributes: Iterable[str], rows: np.ndarray) -> None:
        """Refuses rows of which any lacks one of these attributes."""
        for name in attributes:
            lacking = [self.clouds[r].id for r in rows if name not in self.clouds[r].attributes]
            if lacking:
                raise InputError(
                    f"{len(lacking)} of {len(rows)} clouds have no {name}, such as {lacking[0]}"
                )

    def rows(self, split: str) -> np.ndarray:
        """The rows of a split, or of `"all"`."""
        name = split_name(split)
        if name not in self.splits and split != "all":
            raise InputError(f"the data has no split {split!r}, only {', '.join(self.splits)}")
        return np.flatnonzero([split == "all" or cloud.split == name for cloud in self.clouds])

    def fingerprint(self) -> str:
        """Identifies the content, attributes included, wherever it is stored."""
        clouds = [
            (c.digest, c.label, c.split, c.group, c.attribute_checksum)
            for c in self._complete_clouds
        ]
        facts: list[Any] = [self.class_names, self.up, self.overridden_formats, clouds]
        if self.task != CLASSIFICATION:
            facts += [self.task, self.class_codes, [c.class_counts for c in self.clouds]]
        content = json.dumps(facts)
        return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()

    def matches(self, fingerprint: str) -> bool:
        """Whether a stored fingerprint, of this format or of format 1, is that of this data."""
        return fingerprint == self.format_1_fingerprint or fingerprint == self.fingerprint()

    def verify(self) -> None:
        """Refuses records with a missing, cut-off or changed file. It reads them all."""
        integrity.verify(self.path, self.checksums)
        _ = self._complete_clouds  # without checksums, only reading the examples shows damage

    def dataset(self, rows: np.ndarray) -> "tf.data.Dataset":
        """The examples of these rows, once each, in a fixed order. See `reporting_damage`."""
        from tfrecords_tools.records.shards import interleave, read_shards

        if not len(rows):
            raise InputError("no clouds were selected")
        needed = sorted({self.clouds[row].split for row in rows}, key=split_order)
        if len(needed) > 1 and self.test_was_cut and self.checksums:
            # The order does not depend on where the cut fell, which format 1 chose in another way.
            places = np.array([needed.index(self.clouds[row].split) for row in np.unique(rows)])
            parts = [self.dataset(np.unique(rows)[places == i]) for i in range(len(needed))]
            return interleave(parts, places)
        files = [file for split in needed for file in integrity.shard_files(self.path, split)]
        wanted = np.isin(np.arange(len(self.clouds)), rows)
        return read_shards(files, self.class_names, self.task, wanted)

    def reporting_damage(self) -> contextlib.AbstractContextManager[None]:
        """Within this, a shard that fails while a `dataset` is read gives an `InputError`."""
        from tfrecords_tools.records.shards import reporting_damage

        return reporting_damage(self.path)

    def examples(self, rows: np.ndarray) -> Iterator[dict[str, Any]]:
        """The examples of `dataset`, as NumPy arrays."""
        with self.reporting_damage():
            yield from self.dataset(rows).as_numpy_iterator()

    def scenes(self, rows: np.ndarray) -> Iterator[tuple[str, Scene, np.ndarray]]:
        """Joins these areas of each file again, and yields its id, its scene and its labels.

        The points come area by area, and the scene has no `codes`. One file is in memory at a time.
        """
        if self.task == CLASSIFICATION:
            raise InputError(f"{self.path} holds objects, not scenes")
        # A file's rows are consecutive, and share their split unless that was cut.
        for file, examples in itertools.groupby(
            self.examples(rows), lambda e: self.files[e["row"]]
        ):
            yield (str(file), *self._joined(examples))

    def _joined(self, examples: Iterable[dict[str, Any]]) -> tuple[Scene, np.ndarray]:
        parts, labels = [], []
        for example in examples:
            attributes = {name: example[name] for name in self.clouds[example["row"]].attributes}
            scales = {name: full for name, full in self.full_scales.items() if name in attributes}
            parts.append(Scene(example["points"] + example["origin"], attributes, scales))
            labels.append(example["labels"])
        return Scene.joined(parts), np.concatenate(labels)

    @functools.cached_property
    def _complete_clouds(self) -> Sequence[Summary]:
        """`clouds`, with what an index of format 1 lacks worked out from the shards."""
        if self.clouds[0].signature or self.task != CLASSIFICATION:
            return self.clouds
        signatures, checksums = [b""] * len(self.clouds), [0] * len(self.clouds)
        for example in self.examples(self.rows("all")):
            row = example["row"]
            attributes = {name: example[name] for name in self.clouds[row].attributes}
            cloud = Cloud(example["points"].astype(np.float64), attributes)
            signatures[row], checksums[row] = (
                sign([measure(cloud)])[0],
                integrity.checksum_attributes(cloud),
            )
        signatures = with_distinctions(signatures, self.labels)[0]
        return [
            dataclasses.replace(cloud, signature=encode(signature), attribute_checksum=checksum)
            for cloud, signature, checksum in zip(self.clouds, signatures, checksums, strict=True)
        ]


def is_converted(path: Path) -> bool:
    """Whether a folder holds a conversion, whole or not."""
    marks = ("dataset_info.json", "features.json")
    return (path / INDEX).is_file() and any((path / mark).is_file() for mark in marks)
