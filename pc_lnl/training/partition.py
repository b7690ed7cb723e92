"""Which clouds a run trains on, validates on and never sees."""

import dataclasses
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Self

import numpy as np

from pc_lnl.config import Recipe
from pc_lnl.storage.migrations import format_1_splits
from tfrecords_tools.errors import InputError
from tfrecords_tools.records.index import Records
from tfrecords_tools.records.seen import Seen
from tfrecords_tools.records.splits import choose_held_out, choose_held_out_areas

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Partition:
    """Three disjoint sets of a data set's rows."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @classmethod
    def of(
        cls,
        records: Records,
        recipe: Recipe,
        test: np.ndarray | None = None,
        hold_out: Collection[str] = (),
    ) -> Self:
        """Holds out `test`, by default the data's own, and any given or cut validation split.

        The clouds whose ids are in `hold_out` join the validation split.
        """
        if recipe.train_on_all and test is None:
            test = np.array([], int)
        if test is None:
            held_out = records.held_out_split
            test = records.rows(held_out) if held_out else np.array([], int)
            if held_out not in (None, "test"):
                log.info("no test split given: holding out %s", held_out)
        rest = np.setdiff1d(records.rows("all"), test)
        if not (records.test_was_cut or recipe.train_on_all) and "test" in records.splits:
            rest = np.setdiff1d(rest, records.rows("test"))
        if recipe.train_on_all:
            chosen = np.zeros(len(rest), bool)
        elif "validation" in records.splits:
            chosen = np.isin(rest, records.rows("validation"))
        else:
            share, seed = recipe.validation_share, recipe.seed
            labels, groups = records.labels[rest], records.duplicate_groups[rest]
            chosen = (
                choose_held_out_areas(records, rest, share, seed)
                if records.class_codes
                else choose_held_out(labels, groups, share, seed)
            )
        if hold_out:
            ids = [records.clouds[row].id for row in rest]
            if unknown := sorted(set(hold_out) - set(ids)):
                raise InputError(f"no training cloud has the id {unknown[0]!r}, to hold out")
            groups = records.duplicate_groups[rest]
            chosen |= np.isin(groups, groups[np.isin(ids, list(hold_out))])
        train = rest[~chosen]
        classes = np.count_nonzero(records.class_counts[train].sum(axis=0))
        if classes < 2:
            raise InputError(
                f"training needs clouds of two classes or more outside the test split; "
                f"the data has {len(train)} clouds of {classes}"
            )
        return cls(train, rest[chosen], test)

    @classmethod
    def stored(cls, records: Records, run: Path) -> Self | None:
        """The splits with which a run of format 1 was begun. Later runs draw theirs again."""
        if not (splits := format_1_splits(run)):
            return None
        homes = {name: split for split, ids in splits.items() for name in ids}
        each = np.array([homes.get(cloud.id) for cloud in records.clouds])
        return cls(**{split: np.flatnonzero(each == split) for split in splits})

    def ids(self, records: Records) -> dict[str, list[str]]:
        """The clouds' ids, by split."""
        return {name: [records.clouds[row].id for row in rows] for name, rows in vars(self).items()}

    def seen(self, records: Records) -> Seen:
        """The clouds that have a say in the model."""
        return Seen.of(records, [*self.train, *self.validation])
