"""What TF Serving wants besides the graph, and the commands that start and call it."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from pc_lnl.storage.card import FILE_NAME, Card
from pc_lnl.storage.paths import EXTRA_ASSETS
from tfrecords_tools.files import atomic

IMAGE = "tensorflow/serving:2.21.0"
CONFIG_FILE = "models.config"
REQUEST_FILE = "example_request.json"


def write_assets(version: Path, card: Card, clouds: list[np.ndarray]) -> None:
    """Writes the card, the class names, warm-up requests for `clouds`, and the first as JSON."""
    folder = version / EXTRA_ASSETS
    folder.mkdir()
    (folder / FILE_NAME).write_text(card.to_json(), encoding="utf-8")
    (folder / "class_names.txt").write_text("\n".join(card.class_names) + "\n", encoding="utf-8")
    example = [[float(f"{x:.4g}") for x in point] for point in clouds[0]]
    (folder / REQUEST_FILE).write_text(json.dumps({"instances": [example]}))
    with tf.io.TFRecordWriter(str(folder / "tf_serving_warmup_requests")) as writer:
        for cloud in clouds:
            entry = prediction_log_pb2.PredictionLog()
            request = entry.predict_log.request
            request.model_spec.signature_name = "serving_default"
            request.inputs["points"].CopyFrom(tf.make_tensor_proto(cloud[None]))
            writer.write(entry.SerializeToString())


def write_config(export: Path) -> None:
    """Writes the server's model list, unless there is one, which its owner may have edited."""
    if not (export / CONFIG_FILE).exists():
        name = model_name(export)
        with atomic(export / CONFIG_FILE) as draft:
            draft.write_text(
                "model_config_list {\n  config {\n"
                f'    name: "{name}"\n'
                f'    base_path: "/models/{name}"\n'
                '    model_platform: "tensorflow"\n'
                "  }\n}\n"
            )


def model_name(export: Path) -> str:
    """The folder's name, reduced to what a URL and the server's configuration take as it is."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", export.resolve().name).strip("_-") or "model"


def instructions(version: Path) -> str:
    """Shell lines that serve an export on this machine only, and call it."""
    export, name = version.parent.resolve(), model_name(version.parent)
    url = f"http://localhost:8501/v1/models/{name}"
    docker = "docker run --rm -p 127.0.0.1:8501:8501 -v".split()
    docker += [f"{export}:/models/{name}:ro", "-e", f"MODEL_NAME={name}", IMAGE]
    request = export / version.name / EXTRA_ASSETS / REQUEST_FILE
    curl = ["curl", "-d", f"@{request}", f"{url}:predict"]
    client = ["pc-lnl", "predict", "FILE", "--server", url]
    if Card.from_json((version / EXTRA_ASSETS / FILE_NAME).read_bytes()).classes:
        client = ["pc-lnl", "segment", "FILE", "--out", "DIR", "--model", str(export)]
    return "\n".join(shlex.join(command) for command in (docker, curl, client))
