"""Opens a model in any of the forms in which it is kept."""

from pathlib import Path
from typing import TYPE_CHECKING

from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike

if TYPE_CHECKING:
    from pc_lnl.classifier import Classifier
    from pc_lnl.predictor import Predictor

MODEL_FILE = "model.keras"
RUN_FILE = "run.json"


def load(model: PathLike) -> "Classifier":
    """Loads a run folder's final model, or a saved `Classifier`."""
    path = Path(model)
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        if (path / RUN_FILE).exists():
            raise InputError(f"{model}: this run is unfinished; repeat its train command to resume")
        raise InputError(f"{model}: no model here; give a run folder or a saved .keras classifier")
    from pc_lnl.classifier import Classifier

    return Classifier.from_file(file)


def load_any(model: PathLike) -> "Predictor":
    """As `load`, but also opens an export."""
    from pc_lnl.serving.versions import newest_version

    if version := newest_version(Path(model)):
        from pc_lnl.serving.exported import Exported

        return Exported(version)
    return load(model)
