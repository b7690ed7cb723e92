"""Opening text in whatever encoding it was saved."""

from pathlib import Path
from typing import TextIO

import charset_normalizer

from tfrecords_tools.errors import InputError


def open_text(path: Path, sample_bytes: int = 2**14) -> TextIO:
    """Opens a text file in the encoding of its first bytes, past any byte-order mark."""
    with path.open("rb") as file:
        match = charset_normalizer.from_bytes(file.read(sample_bytes)).best()
    if match is None:
        raise InputError("is not text: it may be misnamed")
    encoding = "utf-8-sig" if match.encoding in ("ascii", "utf_8") else match.encoding
    return path.open(encoding=encoding, errors="replace")
