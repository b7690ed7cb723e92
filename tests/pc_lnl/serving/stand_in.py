"""A loopback stand-in for TF Serving: its REST predict call, over the real SavedModel."""

import contextlib
import http.server
import json
import threading

import numpy as np
import tensorflow as tf


class SessionModel:
    """Loads and feeds a version as the server does."""

    def __init__(self, version):
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            self.meta = tf.compat.v1.saved_model.load(self.session, ["serve"], str(version))

    def __call__(self, signature="serving_default", **inputs):
        definition = self.meta.signature_def[signature]
        feeds = {definition.inputs[key].name: value for key, value in inputs.items()}
        return self.session.run({key: x.name for key, x in definition.outputs.items()}, feeds)


def _plain(values):
    values = np.asarray(values)
    return (
        np.char.decode(values.astype(bytes), "utf-8") if values.dtype.kind in "OS" else values
    ).tolist()


def _answer(model, request):
    """Row format: a lone input or output goes without its name."""
    signature = request.get("signature_name", "serving_default")
    (name,) = model.meta.signature_def[signature].inputs
    outputs = {
        key: _plain(x) for key, x in model(signature, **{name: request["instances"]}).items()
    }
    if len(outputs) == 1:
        return next(iter(outputs.values()))
    return [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]


@contextlib.contextmanager
def serving(model, name="shapes"):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply = 404, {"error": f"Servable not found for request: {self.path}"}
            if self.path == f"/v1/models/{name}:predict":
                try:
                    status, reply = 200, {"predictions": _answer(model, request)}
                except tf.errors.DeadlineExceededError as error:
                    status, reply = 504, {"error": error.message}
                except tf.errors.OpError as error:
                    status, reply = 400, {"error": error.message}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1/models/{name}"
        finally:
            server.shutdown()
