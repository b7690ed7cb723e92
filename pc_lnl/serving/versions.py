"""The numbered folders of an export."""

from pathlib import Path

GRAPH_FILE = "saved_model.pb"
EXTRA_ASSETS = "assets.extra"


def next_version(export: Path) -> Path:
    """A folder numbered above all that are there."""
    return export / str(max(_numbered(export), default=0) + 1)


def newest_version(path: Path) -> Path | None:
    """The version that TF Serving would serve from `path`, or `path` if it is itself a version."""
    folders = [folder for _, folder in sorted(_numbered(path).items(), reverse=True)]
    return next((folder for folder in (path, *folders) if (folder / GRAPH_FILE).is_file()), None)


def _numbered(export: Path) -> dict[int, Path]:
    return {int(child.name): child for child in export.glob("*") if child.name.isdecimal()}
