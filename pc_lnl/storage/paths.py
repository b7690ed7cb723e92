"""Finds a model's files: in a run folder, among the shipped ones, or in an export's versions."""

from pathlib import Path

from pc_lnl.models.shipped import SHIPPED
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike

MODEL_FILE = "model.keras"
RUN_FILE = "run.json"
SEARCH_FILE = "search.json"
SPLITS_FILE = "splits.json"
HISTORY_FILE = "history.json"
GRAPH_FILE = "saved_model.pb"
EXTRA_ASSETS = "assets.extra"


def model_file(model: PathLike) -> Path:
    """The file that `load` reads. A model of the user's comes before a shipped one's name."""
    path = Path(model)
    file = path / MODEL_FILE if path.is_dir() else path
    if file.is_file():
        return file
    if (path / RUN_FILE).exists():
        raise InputError(f"{model}: this run is unfinished; repeat its train command to resume")
    if str(model).lower() in SHIPPED:
        return SHIPPED[str(model).lower()] / MODEL_FILE
    raise InputError(
        f"{model}: no model here; give a run folder, a saved .keras model or one of "
        + ", ".join(SHIPPED)
    )


def next_version(export: Path) -> Path:
    """A folder numbered above all that are there."""
    return export / str(max(_numbered(export), default=0) + 1)


def newest_version(path: Path) -> Path | None:
    """The version that TF Serving would serve from `path`, or `path` if it is itself a version."""
    folders = [folder for _, folder in sorted(_numbered(path).items(), reverse=True)]
    return next((folder for folder in (path, *folders) if (folder / GRAPH_FILE).is_file()), None)


def _numbered(export: Path) -> dict[int, Path]:
    return {int(child.name): child for child in export.glob("*") if child.name.isdecimal()}
