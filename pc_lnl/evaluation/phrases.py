"""Figures as the terminal and the report both write them."""

from collections.abc import Mapping, Sequence
from typing import Any


def rival(figures: Mapping[str, Any]) -> str:
    """The class that one is most often taken for, and how often."""
    return (
        f"{figures['taken_for']} ({figures['taken_for_count']:,})" if figures["taken_for"] else ""
    )


def span(interval: Sequence[float]) -> str:
    """An interval of shares, in per cent."""
    return f"{100 * interval[0]:.1f} to {100 * interval[1]:.1f}%"
