"""Opening text as UTF-8, UTF-16 or Windows-1252, whichever it was saved in."""

from pathlib import Path
from typing import TextIO

import ftfy


def open_text(path: Path, sample_bytes: int = 2**14) -> TextIO:
    """Opens a text file in the encoding of its first bytes, past any byte-order mark."""
    with path.open("rb") as file:
        _, encoding = ftfy.guess_bytes(file.read(sample_bytes))
    return path.open(encoding="utf-8-sig" if "utf-8" in encoding else encoding, errors="replace")
