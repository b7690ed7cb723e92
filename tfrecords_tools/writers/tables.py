"""Decides which columns of a table are replaced, renamed and added, whatever its format."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from tfrecords_tools.errors import InputError
from tfrecords_tools.readers import reader_of
from tfrecords_tools.readers.columns import TableFields, plain, roles
from tfrecords_tools.readers.labels import as_codes, label_places, read_side_file, side_files
from tfrecords_tools.writers.labels import CONFIDENCE, LABEL, SECOND_CONFIDENCE, Labels

_BLOCK_ROWS = 2**16


@dataclasses.dataclass(frozen=True)
class Changes:
    """What happens to a table. Codes are integers, and the confidence is float32.

    Attributes:
        replaced: new values, by the column's place.
        renamed: new names, by the column's place.
        added: new columns, by name.
    """

    replaced: dict[int, np.ndarray]
    renamed: dict[int, str]
    added: dict[str, np.ndarray]

    def moved(self, places: Sequence[int]) -> "Changes":
        """The same for a table in which column i has the place `places[i]`."""
        replaced = {places[i]: values for i, values in self.replaced.items()}
        return Changes(replaced, {places[i]: n for i, n in self.renamed.items()}, self.added)

    def cells(self, decimal_comma: bool) -> Iterator[tuple[str, ...]]:
        """For each row, the text of its replaced values and then of its added ones."""
        columns = [*self.replaced.values(), *self.added.values()]
        for start in range(0, len(columns[0]), _BLOCK_ROWS):
            block = [_text(c[start : start + _BLOCK_ROWS], decimal_comma) for c in columns]
            yield from zip(*block, strict=True)


def read_table(source: Path, columns: str | None) -> TableFields:
    """The columns that `read_scene` chooses from."""
    reader = reader_of(source)
    table: TableFields = getattr(reader, "read_rows", reader.read)(source, columns)
    return table


def plan_changes(source: Path, table: TableFields, labels: Labels) -> Changes:
    """Puts the codes where `read_scene` finds them.

    That is the field which holds the old codes, or a new one. A field that is named like one but
    is not taken for it, since it holds text or disagrees with another, gains the prefix `old_`.
    """
    count = len(table["x"])
    labels.check_count(count)
    candidates, old = label_places(table.names, None), {}
    for place in candidates:
        with contextlib.suppress(InputError):
            old[place] = as_codes(table.columns[place], "", count)
    previous = next(iter(old.values()), None)
    if not all(np.array_equal(codes, old[min(old)]) for codes in old.values()):
        previous, old = None, {}
    for side in side_files(source) if previous is None else ():
        with contextlib.suppress(InputError):
            previous = read_side_file(side, count)

    codes = labels.merged(previous).astype(np.int64)
    changes = Changes(dict.fromkeys(old, codes), {}, {} if old else {LABEL: codes})
    for place in sorted({*candidates} - {*old}):
        changes.renamed[place] = free_name(f"old_{table.names[place]}", table.names)
    if labels.confidence is not None:
        names = [plain(name) for name in table.names]
        # Without labels, a file's own confidence is about something else, such as the range.
        is_other = CONFIDENCE in names and not old
        name = SECOND_CONFIDENCE if is_other or plain(SECOND_CONFIDENCE) in names else CONFIDENCE
        if plain(name) in names:
            changes.replaced[names.index(plain(name))] = labels.confidences()
        else:
            changes.added[name] = labels.confidences()
    return changes


def free_name(name: str, taken: Sequence[str]) -> str:
    """`name`, with as many underscores after it as make it new."""
    return free_name(f"{name}_", taken) if name in taken else name


def column_names(table: TableFields) -> list[str]:
    """Names under which a table without a usable header is read as it is now."""
    names: list[str] = []
    for place, (column, name) in enumerate(zip(table.columns, table.names, strict=True), 1):
        role = next((role for role, values in table.items() if values is column), None)
        is_usable = name.isidentifier() and not roles([name])
        names.append(free_name(role or (name if is_usable else f"column{place}"), names))
    return names


def stored(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A confidence as it is. Codes as `dtype` if it holds them all, else as a wider type."""
    if values.dtype.kind == "f":
        return values
    casts = (values.astype(kind) for kind in (dtype, np.int32))
    return next((cast for cast in casts if np.array_equal(cast, values)), values)


def _text(values: np.ndarray, decimal_comma: bool) -> list[str]:
    if values.dtype.kind != "f":
        return list(map(str, values.tolist()))
    cells = [f"{value:.4f}" for value in values.tolist()]
    return [cell.replace(".", ",") for cell in cells] if decimal_comma else cells
