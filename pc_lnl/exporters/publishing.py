"""Publishes a model as a SavedModel's next version or as an ONNX file, after checking it."""

import shutil
import tempfile
from pathlib import Path
from types import ModuleType

import filelock

from pc_lnl.exporters import FORMATS, objects, scenes
from pc_lnl.exporters.checking import check
from pc_lnl.exporters.saved_model import write_saved_model
from pc_lnl.inference.classifier import Classifier
from pc_lnl.inference.loading import Trained, load
from pc_lnl.inference.onnx_session import is_onnx, require_onnx
from pc_lnl.inference.segmenter import Segmenter
from pc_lnl.serving.server_files import write_assets, write_config
from pc_lnl.storage.paths import GRAPH_FILE, next_version
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, atomic

_ONNX_DRAWS = 4


def export(model: PathLike | Trained, out: PathLike, format: str | None = None) -> Path:
    """Writes a model with its preparation for another runtime, and returns what it wrote.

    An export appears only once a fresh process has loaded it as that runtime would, and has got
    the model's own probabilities from it.

    >>> pc_lnl.export("run", "served")

    Args:
        model: a classifier or segmenter, or what `load` takes.
        out: for a SavedModel, the folder of the versions: `out/1`, then `out/2` and so on. For
            ONNX, a file, which is replaced.
        format: `"savedmodel"` or `"onnx"`. By default ONNX, if `out` ends in `.onnx`.
    """
    out = Path(out)
    format = format or ("onnx" if is_onnx(out) else "savedmodel")
    if format not in FORMATS:
        raise InputError(f"format must be {' or '.join(FORMATS)}, not {format!r}")
    return (_publish_onnx if format == "onnx" else _publish_version)(model, out)


def _publish_version(model: PathLike | Trained, out: Path) -> Path:
    if out.is_file() or (out / GRAPH_FILE).exists():
        raise InputError(f"{out} is a file or a single version; give the folder of the versions")
    trained, task = _with_task(model)
    clouds = task.sample_clouds(trained.card)
    out.mkdir(parents=True, exist_ok=True)
    # TensorFlow would take an `out` with brackets for a pattern, so it writes elsewhere.
    with filelock.FileLock(out / ".lock"), tempfile.TemporaryDirectory() as scratch:
        version, written = next_version(out), Path(scratch, "version")
        network, signatures = task.signatures(trained)
        write_saved_model(network, signatures, trained.card, written)
        write_assets(written, trained.card, clouds)
        check("session_runner.py", written, trained, [clouds])
        with atomic(version) as draft:
            shutil.copytree(written, draft)
        write_config(out)
    return version


def _publish_onnx(model: PathLike | Trained, out: Path) -> Path:
    if not is_onnx(out):
        raise InputError(f"{out}: an ONNX export is one file; give a file name that ends in .onnx")
    require_onnx("tf2onnx", "onnx", "onnxruntime")
    from pc_lnl.exporters.onnx_file import write_onnx

    trained, task = _with_task(model)
    with atomic(out) as draft:
        write_onnx(trained.model, task.single_signature(trained), trained.card, draft)
        draws = [task.sample_clouds(trained.card, seed) for seed in range(_ONNX_DRAWS)]
        check("onnx_runner.py", draft, trained, draws)
    return out


def _with_task(model: PathLike | Trained) -> tuple[Trained, ModuleType]:
    """The model, and the module that has its task's signatures."""
    trained = model if isinstance(model, Classifier | Segmenter) else load(model)
    return trained, scenes if isinstance(trained, Segmenter) else objects
