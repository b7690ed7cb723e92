"""Progress with the time left, on standard error."""

import sys

from rich import progress
from rich.console import Console


def progress_bar() -> progress.Progress:
    """A bar that shows only on a terminal and leaves nothing behind."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
