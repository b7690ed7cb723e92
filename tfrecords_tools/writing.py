"""Turns a source into records: reads it, settles its splits, writes shards and the index."""

import hashlib
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfrecords_tools import spool
from tfrecords_tools.errors import InputError
from tfrecords_tools.records import FORMAT_VERSION, Records, Summary, split_order
from tfrecords_tools.sources.base import Entry, Source, fail_on
from tfrecords_tools.splits import cut, find_units

log = logging.getLogger(__name__)

TEST_SHARE = 0.2

_Read = Sequence[tuple[Entry, spool.Spooled]]


def write_records(
    source: Source, folder: Path, skip_bad: bool = False, name: str = "clouds"
) -> None:
    """Fills an empty folder with a TFDS data set of this `name`."""
    source_stamp = stamp(source)
    with tempfile.TemporaryFile(dir=folder) as file:
        results = list(spool.fill(file, source))
        problems = [str(result) for result in results if isinstance(result, InputError)]
        if not skip_bad or len(problems) == len(results):
            fail_on(
                problems,
                f"{len(problems)} of {len(results)} clouds cannot be read, so nothing was "
                "written; mend them, or leave them out with --skip-bad",
            )
        for problem in problems:
            log.warning("skipping %s", problem)
        pairs = zip(source.entries, results, strict=True)
        read = _without_straddlers([(e, r) for e, r in pairs if isinstance(r, spool.Spooled)])

        numbers = {name: number for number, name in enumerate(source.class_names)}
        labels = [numbers[entry.label] for entry, _ in read]
        splits, test_was_cut = _with_test_split(read, np.array(labels))
        records = Records(
            path=folder,
            class_names=list(source.class_names),
            clouds=[
                Summary(
                    entry.id,
                    label,
                    split,
                    entry.group,
                    item.digest,
                    item.count,
                    item.extent,
                    item.attributes,
                )
                for (entry, item), label, split in zip(read, labels, splits, strict=True)
            ],
            up=source.up,
            columns=source.columns,
            test_was_cut=test_was_cut,
            skipped=problems,
            source_stamp=source_stamp,
        )
        # Only now is TensorFlow worth its start-up time.
        from tfrecords_tools.shards import write_shards

        write_shards(records, lambda row: spool.fetch(file, read[row][1]), name)
    records.write_index()


def stamp(source: Source) -> str:
    """Sums up the options and the files' names, sizes and times."""
    digest = hashlib.blake2b(digest_size=8)
    digest.update(ascii((FORMAT_VERSION, source.up, source.columns)).encode())
    for entry in source.entries:
        digest.update(ascii((entry.id, entry.label, entry.split, entry.group)).encode())
    for status in (file.stat() for file in source.files if file.exists()):
        digest.update(ascii((status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()


def _without_straddlers(read: _Read) -> _Read:
    """Keeps a cloud that the source puts in several splits only in the most held-out one."""
    homes: dict[str, str | None] = {}
    for entry, item in sorted(read, key=lambda pair: split_order(pair[0].split or "train")):
        homes[item.digest] = entry.split
    dropped = [entry for entry, item in read if homes[item.digest] != entry.split]
    if dropped:
        log.warning(
            "leaving out %d clouds that have an identical copy in a held-out split, such as %s",
            len(dropped),
            dropped[0].id,
        )
    return [(entry, item) for entry, item in read if homes[item.digest] == entry.split]


def _with_test_split(read: _Read, labels: np.ndarray) -> tuple[list[str], bool]:
    """Each cloud's split, and whether the test split had to be cut from the training clouds."""
    splits = np.array([entry.split or "train" for entry, _ in read], dtype=object)
    train = np.flatnonzero(splits == "train")
    if not set(splits) <= {"train", "validation"} or len(train) == 0:
        return splits.tolist(), False
    units = find_units([item.digest for _, item in read], [entry.group for entry, _ in read])
    test = train[cut(labels[train], units[train], TEST_SHARE, seed=0, least=1)]
    splits[test] = "test"
    log.info("no test split given: holding out %d of %d clouds, by class", len(test), len(train))
    return splits.tolist(), True
