"""The TFDS side of a converted data set: its features, and writing and reading its shards."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from tfrecords_tools.cloud import Cloud
from tfrecords_tools.conventions import ATTRIBUTES
from tfrecords_tools.errors import InputError, blame
from tfrecords_tools.progress import progress_bar
from tfrecords_tools.records import FORMAT_VERSION, Records
from tfrecords_tools.spool import MAX_STORED_POINTS

VERSION = tfds.core.Version(f"{FORMAT_VERSION}.0.0")

_SHARD_POINTS = 2**21

# TFDS warns, ten times over, of its own use of an attribute that it has deprecated.
logging.getLogger("absl").addFilter(lambda record: "dtype` is deprecated" not in str(record.msg))


def features(class_names: Sequence[str]) -> tfds.features.FeaturesDict:
    """`points` are Z up and count from `origin`. An attribute that a cloud lacks has no rows."""

    def per_point(width: int) -> tfds.features.Tensor:
        return tfds.features.Tensor(shape=(None, width), dtype=np.float32, encoding="bytes")

    return tfds.features.FeaturesDict(
        {
            "id": tfds.features.Text(),
            "row": np.int64,
            "label": tfds.features.ClassLabel(names=list(class_names)),
            "origin": tfds.features.Tensor(shape=(3,), dtype=np.float64, encoding="bytes"),
            "points": per_point(3),
            **{name: per_point(len(columns)) for name, columns in ATTRIBUTES.items()},
        }
    )


def write_shards(
    records: Records, fetch: Callable[[int], tuple[np.ndarray, Cloud]], name: str
) -> None:
    """Streams each row's origin and cloud into shards. TFDS's usual writer would buffer 1 GB."""
    identity = tfds.core.DatasetIdentity(name, VERSION, str(records.path), __name__)
    info = tfds.core.DatasetInfo(builder=identity, features=features(records.class_names))
    absent = {key: np.zeros((0, len(columns)), np.float32) for key, columns in ATTRIBUTES.items()}

    def example(row: int) -> dict[str, Any]:
        summary, (origin, cloud) = records.clouds[row], fetch(row)
        return {
            "id": summary.id.encode(errors="replace"),
            "row": row,
            "label": summary.label,
            "origin": origin,
            "points": cloud.points,
            **absent,
            **cloud.attributes,
        }

    mean_points = np.mean([min(cloud.count, MAX_STORED_POINTS) for cloud in records.clouds])
    writer = tfds.core.SequentialWriter(info, int(_SHARD_POINTS / mean_points))
    writer.initialize_splits(records.splits)
    with progress_bar() as bar:
        # One call for each split, since every call rewrites the metadata.
        for split in records.splits:
            rows = bar.track(records.rows(split).tolist(), description=f"writing {split}")
            writer.add_examples({split: map(example, rows)})
    writer.close_all()


def read_shards(records: Records, rows: np.ndarray) -> tf.data.Dataset:
    """Reads only the splits that hold these rows."""
    wanted = np.zeros(len(records.clouds), bool)
    wanted[rows] = True
    needed = {records.clouds[row].split for row in rows}
    if not needed:
        raise InputError("no clouds were selected")
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False, skip_prefetch=True)
    with blame(records.path, "is damaged; convert it again"):
        builder = tfds.builder_from_directory(records.path.absolute())
        split = "+".join(name for name in records.splits if name in needed)
        dataset = builder.as_dataset(split, read_config=config)

    def is_wanted(example: dict[str, Any]) -> tf.Tensor:
        return tf.gather(wanted, example["row"])

    return dataset.filter(is_wanted).apply(
        tf.data.experimental.assert_cardinality(int(wanted.sum()))
    )
