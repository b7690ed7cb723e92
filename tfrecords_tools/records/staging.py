"""Reads every cloud of a source once, in parallel, and holds the results on disk.

Nothing can be written until all are read: bad files are reported together, and the splits depend
on which clouds are copies.
"""

import dataclasses
import errno
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple

import joblib
import numpy as np

from tfrecords_tools.cloud import Cloud
from tfrecords_tools.conventions import ATTRIBUTES
from tfrecords_tools.errors import InputError
from tfrecords_tools.progress import progress_bar
from tfrecords_tools.records.integrity import checksum_attributes
from tfrecords_tools.records.scales import Scale, find_scales
from tfrecords_tools.records.signatures import Measures, measure, sign
from tfrecords_tools.sources.base import Entry, Source

MAX_STORED_POINTS = 2**17
"""A larger cloud is stored as a random sample of this size."""

_PARALLEL_BYTES = 2**24
"""Below this, starting worker processes takes longer than they save."""

_BATCH_BYTES, _BATCH_CLOUDS = 2**20, 64
_SHORTAGES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class Staged(NamedTuple):
    """What is known of a cloud that waits on disk, from `offset` on."""

    digest: str
    points: int
    origin: np.ndarray
    extent: Sequence[float]
    attributes: Sequence[str]
    scales: Mapping[str, Scale]
    attribute_checksum: int
    signature: bytes = b""
    offset: int = 0


def stage(file: BinaryIO, source: Source) -> Iterator[Staged | InputError]:
    """Appends each entry's cloud to `file`, and yields its description or what is wrong."""
    for result in read_in_parallel(source.entries, source.files, _read_batch):
        if isinstance(result, InputError):
            yield result
        else:
            yield result[0]._replace(offset=file.tell())
            file.write(result[1])


def read_in_parallel[Item, Result](
    entries: Sequence[Item],
    files: Sequence[Path],
    read_batch: Callable[[Sequence[Item]], Sequence[Result]],
) -> Iterator[Result]:
    """Yields each entry's result in order, from worker processes if the files are large."""
    size = sum(path.stat().st_size for path in files if path.exists())
    parallel = joblib.Parallel(-1 if size > _PARALLEL_BYTES else 1, return_as="generator")
    step = max(1, min(_BATCH_CLOUDS, _BATCH_BYTES * len(entries) // max(size, 1)))
    starts = range(0, len(entries), step)
    try:
        batches = parallel(joblib.delayed(read_batch)(entries[i : i + step]) for i in starts)
        with progress_bar() as bar:
            results = itertools.chain.from_iterable(batches)
            yield from bar.track(results, len(entries), description="reading")
    except BrokenExecutor:
        raise InputError(
            "a process that read the files was killed, most likely for lack of memory, so nothing "
            "was written; free some memory, or read one file at a time with LOKY_MAX_CPU_COUNT=1"
        ) from None


def attempt[Result](name: str, read: Callable[[], Result]) -> Result | InputError:
    """Returns only an error that is the file's fault, since `--skip-bad` acts on those."""
    try:
        return read()
    except InputError as error:
        if getattr(error.__cause__, "errno", None) in _SHORTAGES:
            raise
        return error
    except MemoryError:
        raise MemoryError(
            f"out of memory while reading {name}, so nothing was written; free some memory"
        ) from None


def rounded(sizes: np.ndarray) -> list[float]:
    """Sizes to four digits, for the index."""
    return [float(f"{size:.4g}") for size in sizes.tolist()]


def fetch(file: BinaryIO, item: Staged) -> dict[str, np.ndarray]:
    """Reads a cloud back: its origin, float32 points that count from there, and its attributes."""
    count, arrays = min(item.points, MAX_STORED_POINTS), {"origin": item.origin}
    file.seek(item.offset)
    for name, columns in {"points": "xyz", **{a: ATTRIBUTES[a] for a in item.attributes}}.items():
        arrays[name] = np.frombuffer(file.read(4 * count * len(columns)), "f4").reshape(count, -1)
    return arrays


def _read_batch(entries: Sequence[Entry]) -> list[tuple[Staged, bytes] | InputError]:
    results = [_read(entry) for entry in entries]
    signatures = iter(sign([r[2] for r in results if not isinstance(r, InputError)]))
    return [
        r if isinstance(r, InputError) else (r[0]._replace(signature=next(signatures)), r[1])
        for r in results
    ]


def _read(entry: Entry) -> tuple[Staged, bytes, list[Measures]] | InputError:
    return attempt(entry.id, lambda: _describe(entry, entry.read()))


def _describe(entry: Entry, raw: Cloud) -> tuple[Staged, bytes, list[Measures]]:
    # Each axis in one run of memory halves the time of all that follows.
    whole = entry.upright(dataclasses.replace(raw, points=np.asfortranarray(raw.points)))
    cloud = whole.thinned(MAX_STORED_POINTS)
    # Records, and files made from them, hold only the thinned points.
    measures = measure(whole) + ([] if cloud is whole else measure(cloud))
    low, high = cloud.bounds()
    origin = (low + high) / 2
    item = Staged(
        digest=raw.digest(),
        points=len(raw.points),
        origin=origin,
        extent=rounded(high - low),
        attributes=tuple(cloud.attributes),
        scales=find_scales(cloud),
        attribute_checksum=checksum_attributes(cloud),
    )
    arrays = [cloud.points - origin, *cloud.attributes.values()]
    return item, b"".join(np.asarray(a, np.float32, "C").tobytes() for a in arrays), measures
