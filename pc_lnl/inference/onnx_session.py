"""Opens an ONNX export in ONNX Runtime, without TensorFlow."""

import importlib.util
from pathlib import Path
from typing import Any

from pc_lnl.storage.card import FILE_NAME, Card
from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import PathLike


def is_onnx(path: PathLike) -> bool:
    """Whether this is the name of an ONNX file. A folder of that name is not one."""
    return Path(path).suffix.lower() == ".onnx" and not Path(path).is_dir()


def require_onnx(*packages: str) -> None:
    """Names the extra, if one of its packages is missing."""
    if missing := [name for name in packages if not importlib.util.find_spec(name)]:
        raise InputError(f'ONNX needs {" and ".join(missing)}: pip install ".[onnx]"')


def open_session(file: PathLike) -> tuple[Any, Card]:
    """An `InferenceSession` on the processor, and the card in the file's metadata."""
    require_onnx("onnxruntime")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # it would also print each error that it raises
    with as_input_error(file, "is not a readable pc-lnl export"):
        model = Path(file).read_bytes()
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        metadata = session.get_modelmeta().custom_metadata_map
        if FILE_NAME not in metadata:
            raise InputError("has no class names; write it with pc-lnl export --format onnx")
        return session, Card.from_json(metadata[FILE_NAME])
