"""Text tables gain columns. All other text stays as it is, in its own encoding."""

import codecs
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tfrecords_tools.errors import InputError
from tfrecords_tools.files import open_text
from tfrecords_tools.readers import text
from tfrecords_tools.readers.columns import UNITS, has_axes
from tfrecords_tools.readers.dialect import Dialect, sniff, split
from tfrecords_tools.writers.labels import Labels
from tfrecords_tools.writers.tables import Changes, column_names, plan_changes, read_table

_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"
_WORD = re.compile(r'\s*(?:"[^"]*"(?!\S)|\S+)')
_REMARK = re.compile(r"\s+(#\s|//)")
_LINE_END = re.compile(r"\r\n|\r|\n")


def write(source: Path, target: Path, labels: Labels, columns: str | None) -> None:
    """Copies the table line by line."""
    table = read_table(source, columns)
    changes, names = plan_changes(source, table, labels), column_names(table)
    del table
    with open_text(source) as decoded:
        head, encoding = text.read_head(decoded), _exact_encoding(source, decoded.encoding)
    dialect = sniff(head)
    errors = "surrogatepass" if "16" in encoding else "surrogateescape"
    with (
        source.open(encoding=encoding, errors=errors, newline="") as file,
        target.open("w", encoding=encoding, errors=errors, newline="") as out,
    ):
        first = next(file)
        out.write(_MARK * first.startswith(_MARK))
        line_end = found[0] if (found := _LINE_END.search(first)) else "\n"
        lines: Iterator[str] = itertools.chain([first.removeprefix(_MARK)], file)
        above = list(itertools.islice(lines, dialect.start))
        if len(names) != len(dialect.numeric):
            lines = _transposed(lines, dialect.separator, len(labels.codes), line_end)
            dialect = dataclasses.replace(dialect, header=None)
        out.writelines(_with_header(above, head, dialect, names, changes, line_end))
        out.writelines(_rows(lines, dialect, len(names), changes))


def _exact_encoding(source: Path, encoding: str) -> str:
    """One that keeps the byte order, and leaves a byte-order mark in the text."""
    if "16" not in encoding:
        return encoding.removesuffix("-sig")
    with source.open("rb") as file:
        return "utf-16-be" if file.read(2) == codecs.BOM_UTF16_BE else "utf-16-le"


def _transposed(
    lines: Iterable[str], separator: str | None, count: int, line_end: str
) -> Iterator[str]:
    """A row for each point, from a long row for each column, which may start with its name."""
    columns = [cells[-count:] for line in lines if (cells := split(line, separator))]
    for row in zip(*columns, strict=True):
        yield (separator or " ").join(_quoted(cell, separator) for cell in row) + line_end


def _with_header(
    above: list[str],
    head: Sequence[str],
    dialect: Dialect,
    names: list[str],
    changes: Changes,
    line_end: str,
) -> list[str]:
    """The lines above the rows. They gain a header if none names x, y, z and the new columns."""
    rows, header = head[dialect.start :], list(dialect.header or [])
    if len(header) == len(names):
        for number, line in enumerate(above):
            if _header_of([head[number], *rows]) == header:
                above[number] = _changed_header(line, header, dialect, changes)
                if has_axes(header):
                    return above
                break
    names = [changes.renamed.get(place, name) for place, name in enumerate(names)]
    # As a comment, it does not disturb a program that expects only numbers, or another header.
    comment = "" if dialect.separator and not above else "# "
    line = comment + (dialect.separator or " ").join([*names, *changes.added]) + line_end
    return [*above, line] if dialect.count and not header else [line, *above]


def _header_of(lines: Sequence[str]) -> Sequence[str] | None:
    try:
        return sniff(lines).header
    except InputError:
        return None


def _changed_header(line: str, header: list[str], dialect: Dialect, changes: Changes) -> str:
    for place, name in changes.renamed.items():
        line = name.join(re.split(rf"(?<!\w){re.escape(header[place])}(?!\w)", line, maxsplit=1))
    if dialect.separator and dialect.separator in UNITS.sub("", line):
        # Units may hold a separator, as in "X (m, east)".
        hidden = sum(units.count(dialect.separator) for units in UNITS.findall(line))
        width = len(header) + (0 if '"' in line else hidden)
        return _changed(line, dialect.separator, width, {}, list(changes.added))
    # In a comment, the names may have another separator than the rows.
    content = line.rstrip()
    separator = next((s for s in ";\t|," if s in UNITS.sub("", content.rpartition(": ")[2])), " ")
    return separator.join([content, *changes.added]) + line[len(content) :]


def _rows(lines: Iterable[str], dialect: Dialect, width: int, changes: Changes) -> Iterator[str]:
    separator, rows = dialect.separator, changes.cells(dialect.decimal_comma)
    places = list(changes.replaced)
    for line in lines:
        # A PTS file has a line with the count above each scan.
        if line.strip().isdecimal() or not (line[0].isdigit() or split(line, separator)):
            yield line
            continue
        cells: Sequence[str] = next(rows)
        if separator == "," and dialect.decimal_comma:
            cells = [_quoted(cell, separator) for cell in cells]
        replaced = dict(zip(places, cells, strict=False))
        yield _changed(line, separator, width, replaced, cells[len(places) :])
    if next(rows, None):
        raise InputError("changed while it was being labelled; label it again")


def _changed(
    line: str, separator: str | None, width: int, replaced: Mapping[int, str], added: Sequence[str]
) -> str:
    """Replaces cells, and adds others after the first `width`, before any remark or empty cell."""
    remark = _REMARK.search(line) if "#" in line or "//" in line else None
    content = line[: remark.start()] if remark else line.rstrip("\r\n\x1a" if separator else None)
    if separator is None:
        # Each cell comes with the blanks before it.
        cells, joint = _WORD.findall(content), ""
        added = [("\t" if cells[-1].startswith("\t") else " ") + cell for cell in added]
    else:
        cells, joint = _cells(content, separator), separator
        cells += [""] * (width - len(cells))
    for place, cell in replaced.items():
        cells[place] = cells[place].removesuffix(cells[place].lstrip()) + cell
    cells[width:width] = added
    return joint.join(cells) + line[len(content) :]


def _cells(content: str, separator: str) -> list[str]:
    """The cells with their quotes and blanks."""
    if '"' not in content:
        return content.split(separator)
    mark = re.escape(separator)
    return re.findall(f'((?: *"(?:[^"]|"")*")?[^{mark}]*){mark}', content + separator)


def _quoted(cell: str, separator: str | None) -> str:
    return f'"{cell}"' if separator and separator in cell else cell
