"""NPY and NPZ. An array becomes a structured one, and an archive gains arrays."""

import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from tfrecords_tools.readers import arrays
from tfrecords_tools.readers.columns import has_axes
from tfrecords_tools.writers.labels import Labels
from tfrecords_tools.writers.tables import (
    Changes,
    column_names,
    free_name,
    plan_changes,
    read_table,
    stored,
)


def write(source: Path, target: Path, labels: Labels, columns: str | None) -> None:
    """Copies the array or the archive, with the changes to its columns."""
    table = read_table(source, columns)
    changes = plan_changes(source, table, labels)
    with source.open("rb") as file:
        is_array = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
    with warnings.catch_warnings(), target.open("wb") as file:
        warnings.filterwarnings("ignore", ".*created on Python 2")
        if is_array:
            np.save(file, _changed(np.load(source, "r"), column_names(table), changes))
            return
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(file, "w") as new:
            _copy_archive(old, new, table.names, column_names(table), changes)


def _changed(array: np.ndarray, names: list[str], changes: Changes) -> np.ndarray:
    """A structured array. `names` are for the columns of one that has no fields."""
    count = len(next(iter((changes.replaced | changes.added).values()), array))
    if array.dtype.names:
        names, shape = list(array.dtype.names), array.shape
        columns = [array[name] for name in names]
    else:
        is_transposed = array.shape[-1] == count > len(names)
        columns = list(array.reshape(-1, count) if is_transposed else np.moveaxis(array, -1, 0))
        shape = columns[0].shape
    for place, values in changes.replaced.items():
        columns[place] = stored(values, columns[place].dtype).reshape(shape)
    fields = {changes.renamed.get(i, names[i]): column for i, column in enumerate(columns)}
    fields |= {name: stored(v, np.int32).reshape(shape) for name, v in changes.added.items()}
    result = np.empty(shape, [(n, c.dtype, c.shape[len(shape) :]) for n, c in fields.items()])
    for name, column in fields.items():
        result[name] = column
    return result


def _copy_archive(
    old: zipfile.ZipFile,
    new: zipfile.ZipFile,
    names: list[str],
    inner_names: list[str],
    changes: Changes,
) -> None:
    """Copies members as bytes, so that pickled ones stay, and are never loaded."""
    members = {
        member.filename.removesuffix(".npy").casefold(): member
        for member in old.infolist()
        if member.filename.endswith(".npy")
    }
    new.compression = next(iter(members.values())).compress_type
    titles = {key: member.filename.removesuffix(".npy") for key, member in members.items()}
    written: dict[str, np.ndarray] = {}

    def load(key: str) -> np.ndarray:
        with old.open(members[key]) as file:
            return npy.read_array(file, allow_pickle=False)

    # A column is a member, or a part of the array of points.
    inner = Changes({}, {}, {})
    for place, values in changes.replaced.items():
        if names[place] in members:
            previous = load(names[place])
            shape = previous.shape if previous.size == values.size else values.shape
            written[names[place]] = stored(values, previous.dtype).reshape(shape)
        else:
            inner.replaced[place] = values
    for place, name in changes.renamed.items():
        if names[place] in members:
            titles[names[place]] = name
        else:
            inner.renamed[place] = name
    if not has_axes(list(members)):
        points = next(key for key in (*arrays.POINT_KEYS, *members) if key in members)
        if inner.replaced or inner.renamed:
            written[points] = _changed(load(points), inner_names, inner)
        if not arrays.names_points([points]):  # Only a lone array may have any name.
            titles[points] = "points"
    for name in changes.added.keys() & members.keys():
        titles[name] = free_name(f"old_{name}", list(members))

    for member in old.infolist():
        key = member.filename.removesuffix(".npy").casefold()
        name = f"{titles[key]}.npy" if member is members.get(key) else member.filename
        with old.open(member) as content, new.open(name, "w", force_zip64=True) as file:
            if key in written:
                npy.write_array(file, written[key])
            else:
                shutil.copyfileobj(content, file)
    for name, values in changes.added.items():
        with new.open(f"{name}.npy", "w", force_zip64=True) as file:
            npy.write_array(file, stored(values, np.int32))
