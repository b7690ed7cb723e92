"""Turns a source into records: reads it, settles its splits, writes shards and the index."""

import dataclasses
import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tfrecords_tools.errors import InputError
from tfrecords_tools.progress import progress_bar
from tfrecords_tools.records import migrations, staging
from tfrecords_tools.records.copies import with_distinctions
from tfrecords_tools.records.index import Records, Summary
from tfrecords_tools.records.integrity import checksum_shards
from tfrecords_tools.records.scales import unify_scales
from tfrecords_tools.records.signatures import encode
from tfrecords_tools.records.splits import (
    TEST_SHARE,
    choose_held_out,
    find_duplicate_groups,
    has_later_twin,
    rows_to_cut_from,
)
from tfrecords_tools.sources.base import Entry, Source, fail_on
from tfrecords_tools.sources.scenes import SceneSource

log = logging.getLogger(__name__)

_READING_VERSION = 2
"""Raised when a source would give other records than before, so that conversions go out of date."""


def write_records(
    source: Source, folder: Path, skip_bad: bool = False, name: str = "clouds"
) -> None:
    """Fills an empty folder with a TFDS data set of this `name`."""
    source_stamp = stamp(source)
    with tempfile.TemporaryFile(dir=folder) as file:
        entries, staged, problems = _read(file, source, skip_bad)
        former = migrations.source_fingerprint(source, entries, [item.digest for item in staged])
        clouds, test_was_cut = _summarise(source.class_names, source.find_groups(entries), staged)
        staged = [staged[place] for place in clouds]
        full_scales, factors = unify_scales([item.scales for item in staged])
        records = Records(
            path=folder,
            class_names=list(source.class_names),
            clouds=list(clouds.values()),
            **vars(source.conventions),
            full_scales=full_scales,
            test_was_cut=test_was_cut,
            skipped=problems,
            source_stamp=source_stamp,
            format_1_fingerprint=former,
        )
        write_examples(records, name, lambda row: staging.fetch(file, staged[row]), factors)


def stamp(source: Source | SceneSource) -> str:
    """Changes when the source's files or the options do."""
    options = (*vars(source.conventions).values(), source.reading.columns)
    return source.stamp((_READING_VERSION, *options))


def refuse_unreadable(problems: Sequence[str], count: int, what: str) -> None:
    """Lists the problems in one error, if there are any."""
    fail_on(
        problems,
        f"{len(problems)} of {count} {what} cannot be read, so nothing was written; mend them, or "
        "leave them out with --skip-bad",
    )


def _read(
    file: BinaryIO, source: Source, skip_bad: bool
) -> tuple[list[Entry], list[staging.Staged], list[str]]:
    """The readable entries, their staged clouds, and what is wrong with the others."""
    results = list(zip(source.entries, staging.stage(file, source), strict=True))
    bad = [(entry, str(result)) for entry, result in results if isinstance(result, InputError)]
    if not skip_bad:
        refuse_unreadable([problem for _, problem in bad], len(results), "clouds")
    good = [(entry, result) for entry, result in results if isinstance(result, staging.Staged)]
    lost = {entry.label for entry, _ in bad} - {entry.label for entry, _ in good}
    fail_on(
        (problem for entry, problem in bad if entry.label in lost),
        f"no cloud of the class {', '.join(sorted(lost))} can be read, so nothing was written; "
        "mend its files, or remove the class",
    )
    for _, problem in bad:
        log.warning("skipping %s", problem)
    return [entry for entry, _ in good], [item for _, item in good], [text for _, text in bad]


def _summarise(
    class_names: Sequence[str], entries: Sequence[Entry], staged: Sequence[staging.Staged]
) -> tuple[dict[int, Summary], bool]:
    """The clouds to keep, by their place in `entries`, and whether a test split was cut."""
    numbers = {name: number for number, name in enumerate(class_names)}
    labels = np.array([numbers[entry.label] for entry in entries])
    digests = [item.digest for item in staged]
    signatures, copies = with_distinctions([item.signature for item in staged], labels)
    kept = np.flatnonzero(~_find_leaks(entries, digests, copies))

    splits = np.array([entry.split or "train" for entry in entries], dtype=object)
    train = kept[rows_to_cut_from(splits[kept].tolist())]
    if len(train):
        groups = find_duplicate_groups(copies, [entry.group for entry in entries], digests)
        test = train[choose_held_out(labels[train], groups[train], TEST_SHARE, seed=0, least=1)]
        splits[test] = "test"
        log.info(
            "no test split given: holding out %d of %d clouds, by class", len(test), len(train)
        )

    def summary(place: int) -> Summary:
        entry, item = entries[place], staged[place]
        identity = (entry.id, numbers[entry.label], splits[place], entry.group, item.digest)
        content = (item.points, item.extent, item.attributes)
        return Summary(*identity, *content, encode(signatures[place]), item.attribute_checksum)

    return {place: summary(place) for place in kept.tolist()}, len(train) > 0


def _find_leaks(entries: Sequence[Entry], digests: Sequence[str], copies: np.ndarray) -> np.ndarray:
    """Marks the clouds that the source also puts in a more held-out split.

    A copy that is not exact counts only within its class, and never takes a class out of a split.
    """
    splits = [entry.split or "train" for entry in entries]
    exact, alike = (
        has_later_twin(list(zip(copies.tolist(), traits, strict=True)), splits)
        for traits in (digests, [entry.label for entry in entries])
    )
    leaks = exact | alike
    left = {(e.label, e.split) for e, leak in zip(entries, leaks, strict=True) if not leak}
    leaks &= exact | np.array([(entry.label, entry.split) in left for entry in entries])
    if leaks.any():
        log.warning(
            "leaving out %d clouds that have a copy in a held-out split, such as %s",
            leaks.sum(),
            entries[leaks.argmax()].id,
        )
    return leaks


def write_examples(
    records: Records,
    name: str,
    fetch: Callable[[int], dict[str, np.ndarray]],
    factors: Sequence[Mapping[str, float]],
) -> None:
    """Writes each row's arrays, with its attributes times its `factors`, and then the index."""
    # Only now is TensorFlow worth its start-up time.
    from tfrecords_tools.records.shards import write_shards

    def examples(split: str) -> Iterator[dict[str, Any]]:
        for row in bar.track(records.rows(split).tolist(), description=f"writing {split}"):
            summary, arrays = records.clouds[row], fetch(row)
            arrays |= {key: arrays[key] * factor for key, factor in factors[row].items()}
            identity = summary.id.encode(errors="replace")
            yield {"id": identity, "row": row, "label": summary.label, **arrays}

    mean_points = np.mean([min(c.count, staging.MAX_STORED_POINTS) for c in records.clouds])
    with progress_bar() as bar:
        splits = {split: examples(split) for split in records.splits}
        write_shards(
            records.path, name, records.class_names, records.task, splits, float(mean_points)
        )
    dataclasses.replace(records, checksums=checksum_shards(records.path)).write_index()
