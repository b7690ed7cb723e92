"""The TFDS side of a converted data set: its features, and writing and reading its shards."""

import contextlib
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from tfrecords_tools.conventions import ATTRIBUTES, CLASSIFICATION, SCENE_ATTRIBUTES
from tfrecords_tools.records.integrity import damaged

VERSION = tfds.core.Version("1.0.0")

_SHARD_POINTS = 2**21
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_INDEX}"

# TFDS warns, ten times over, of its own use of an attribute that it has deprecated.
logging.getLogger("absl").addFilter(lambda record: "dtype` is deprecated" not in str(record.msg))


def features(class_names: Sequence[str], task: str = CLASSIFICATION) -> tfds.features.FeaturesDict:
    """`points` are Z up and count from `origin`. An attribute that a cloud lacks has no rows.

    An area of a scene also has `returns`, and `labels`, with -1 for a point that has none.
    """

    def per_point(width: int) -> tfds.features.Tensor:
        return tfds.features.Tensor(shape=(None, width), dtype=np.float32, encoding="bytes")

    labels = tfds.features.Tensor(shape=(None,), dtype=np.int32, encoding="bytes")
    return tfds.features.FeaturesDict(
        {
            "id": tfds.features.Text(),
            "row": np.int64,
            "label": tfds.features.ClassLabel(names=list(class_names)),
            "origin": tfds.features.Tensor(shape=(3,), dtype=np.float64, encoding="bytes"),
            "points": per_point(3),
            **{name: per_point(len(columns)) for name, columns in _attributes(task).items()},
            **({} if task == CLASSIFICATION else {"labels": labels}),
        }
    )


def write_shards(
    folder: Path,
    name: str,
    class_names: Sequence[str],
    task: str,
    splits: Mapping[str, Iterable[dict[str, Any]]],
    mean_points: float,
) -> None:
    """Streams each split's examples into shards. TFDS's usual writer would buffer 1 GB."""
    identity = tfds.core.DatasetIdentity(name, VERSION, str(folder), __name__)
    info = tfds.core.DatasetInfo(builder=identity, features=features(class_names, task))
    info.set_file_format("tfrecord")
    per_shard, infos = int(_SHARD_POINTS / mean_points), []
    for split, examples in splits.items():
        template = tfds.core.ShardedFileTemplate(folder, _TEMPLATE, name, split, "tfrecord")
        lengths, size = [], 0
        for number, shard in itertools.groupby(enumerate(examples), lambda e: e[0] // per_shard):
            path = template.sharded_filepath(shard_index=number, num_shards=None)
            lengths.append(0)
            with tf.io.TFRecordWriter(str(path)) as writer:
                for _, example in shard:
                    writer.write(content := _serialize(example, task))
                    lengths[-1] += 1
                    size += len(content)
        infos.append(tfds.core.SplitInfo(split, lengths, size, template))
    info.set_splits(tfds.core.SplitDict(infos))
    info.write_to_directory(folder)


def _attributes(task: str) -> Mapping[str, Sequence[str]]:
    return ATTRIBUTES if task == CLASSIFICATION else SCENE_ATTRIBUTES


def _serialize(values: dict[str, Any], task: str) -> bytes:
    """What `features().serialize_example` gives, in a tenth of its time."""
    example = tf.train.Example()
    feature = example.features.feature
    for key, value in (dict.fromkeys(_attributes(task), b"") | values).items():
        if isinstance(value, int):
            feature[key].int64_list.value.append(value)
        else:
            feature[key].bytes_list.value.append(bytes(value))
    return example.SerializeToString(deterministic=True)


def read_shards(
    files: Sequence[Path], class_names: Sequence[str], task: str, wanted: np.ndarray
) -> tf.data.Dataset:
    """Reads those examples whose rows are true in `wanted`.

    The files are opened by name: TFDS would take the folder's path for a glob pattern.
    """

    def is_wanted(example: dict[str, Any]) -> tf.Tensor:
        return tf.gather(wanted, example["row"])

    dataset = tf.data.TFRecordDataset([str(file.absolute()) for file in files])
    decode = features(class_names, task).deserialize_example
    dataset = dataset.map(decode, num_parallel_calls=tf.data.AUTOTUNE).filter(is_wanted)
    return dataset.apply(tf.data.experimental.assert_cardinality(int(wanted.sum())))


def interleave(parts: Sequence[tf.data.Dataset], places: np.ndarray) -> tf.data.Dataset:
    """Takes each next example from the part that `places` names."""
    choices = tf.data.Dataset.from_tensor_slices(places.astype(np.int64))
    dataset = tf.data.Dataset.choose_from_datasets(list(parts), choices)
    return dataset.apply(tf.data.experimental.assert_cardinality(len(places)))


@contextlib.contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    """Turns what TensorFlow raises for a damaged, missing or short shard into an `InputError`."""
    try:
        yield
    except tf.errors.OpError as error:
        is_missing = isinstance(error, tf.errors.NotFoundError) and ".tfrecord-" in error.message
        is_short = "expected to contain" in error.message
        if is_missing or is_short or isinstance(error, tf.errors.DataLossError):
            raise damaged(folder, "a shard is missing, cut off or changed") from None
        raise
