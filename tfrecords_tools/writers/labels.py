"""What is written for each row, and the rules that all formats share."""

import dataclasses
import json
import re
from collections.abc import Mapping

import numpy as np

from tfrecords_tools.errors import InputError

LABEL = "label"
"""The field that a file without labels gains."""

CONFIDENCE, SECOND_CONFIDENCE = "confidence", "label_confidence"
"""The confidence takes the second name where the first means something else."""

_NAME = re.compile(rb'pc-lnl class (-?\d{1,20}) ("(?:[ !#-\[\]-~]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")')


@dataclasses.dataclass(frozen=True)
class Labels:
    """The arguments of `write_labelled`. The arrays may be mapped from disk."""

    codes: np.ndarray
    labelled: np.ndarray
    confidence: np.ndarray | None
    class_names: Mapping[int, str]

    def __post_init__(self) -> None:
        arrays = [a for a in (self.codes, self.labelled, self.confidence) if a is not None]
        if any(array.shape != (self.codes.size,) for array in arrays):
            raise InputError(
                "codes, labelled and confidence need one value for each point, but have the "
                f"shapes {', '.join(str(array.shape) for array in arrays)}"
            )
        if self.codes.dtype.kind not in "iu" or self.labelled.dtype != bool:
            raise InputError(
                "codes must be integers and labelled booleans, "
                f"not {self.codes.dtype} and {self.labelled.dtype}"
            )

    def check_count(self, rows: int) -> None:
        """Refuses a file with another number of rows."""
        if rows != len(self.codes):
            raise InputError(
                f"has {rows:,} points, but there are {len(self.codes):,} labels; label it again"
            )

    def merged(self, old: np.ndarray | None = None, rows: slice = slice(None)) -> np.ndarray:
        """The codes of `rows`. A row that is not labelled keeps its `old` one, or has 0."""
        return np.where(self.labelled[rows], self.codes[rows], 0 if old is None else old)

    def confidences(self, rows: slice = slice(None)) -> np.ndarray:
        """The float32 confidence of `rows`, with 0 where they are not labelled."""
        assert self.confidence is not None
        return np.where(self.labelled[rows], self.confidence[rows], 0).astype("<f4")


def encode_names(class_names: Mapping[int, str], prefix: bytes = b"") -> list[bytes]:
    """A line of ASCII for each class, with its name as a JSON string."""
    lines = (f"pc-lnl class {int(code)} {json.dumps(name)}" for code, name in class_names.items())
    # Many PLY readers stop at that word, wherever it stands.
    return [prefix + line.replace("end_header", r"end\u005fheader").encode() for line in lines]


def decode_names(content: bytes) -> dict[int, str]:
    """The names in those lines of `content` that `encode_names` wrote."""
    return {int(code): json.loads(name) for code, name in _NAME.findall(content)}
