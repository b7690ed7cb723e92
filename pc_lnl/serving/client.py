"""A client for an export behind TF Serving's REST API. It needs no TensorFlow."""

import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

import numpy as np

from pc_lnl.inference.signature import SignaturePredictor
from pc_lnl.serving import TIMEOUT
from pc_lnl.storage.card import Card
from tfrecords_tools.cloud import Cloud
from tfrecords_tools.errors import InputError, as_input_error

MAX_SENT_VALUES = 3_000_000
"""A larger cloud is sent as a random sample of this size, which is about 60 MB of JSON.

With one cloud in each request, that keeps a request well inside the server's time limit.
"""

_SERVER_LIMIT = "the server has a time limit of its own, --rest_api_timeout_in_ms"


class Client(SignaturePredictor):
    """Reads files here, as the served model's training files were read, and classifies them there.

    >>> pc_lnl.Client("http://localhost:8501/v1/models/served").predict("scan.laz")

    Args:
        url: the model's address, such as `http://localhost:8501/v1/models/NAME`.
        timeout: how many seconds to wait for the server.
    """

    def __init__(self, url: str, timeout: float = TIMEOUT) -> None:
        with as_input_error(url, "is not an address"):
            parts = urllib.parse.urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in ("http", "https") or "/v1/models/" not in parts.path:
            raise InputError(f"{url}: give the model's address, as http://HOST:8501/v1/models/NAME")
        if not 0 < timeout <= 86_400:
            raise InputError(
                f"the time-out must be above 0 and at most a day, not {timeout} seconds"
            )
        path = parts.path.rstrip("/").removesuffix(":predict") + ":predict"
        self.url, self.timeout = parts._replace(path=path).geturl(), timeout
        answer = self._call("card", [0])
        with as_input_error(self.url, "does not serve a pc-lnl export"):
            self.card = Card.from_json(answer[0])
        if self.card.classes:
            raise InputError(
                f"{self.url} labels the points of scenes; use its folder with pc-lnl segment"
            )

    def call(self, cloud: np.ndarray) -> dict[str, Any]:
        sent = Cloud(cloud).thinned(MAX_SENT_VALUES // cloud.shape[1]).points.tolist()
        answer = self._call("serving_default", [sent])
        with as_input_error(self.url, "gave an answer that does not fit its classes"):
            shapes = {"probabilities": (len(self.class_names),), "novelty": ()}
            return {name: np.reshape(answer[0][name], shapes[name]) for name in self.wanted}

    def _call(self, signature: str, instances: list[Any]) -> Any:
        body = json.dumps({"signature_name": signature, "instances": instances}).encode()
        request = urllib.request.Request(self.url, body, {"Content-Type": "application/json"})
        with as_input_error(self.url, "did not answer as TF Serving does"):
            try:
                with urllib.request.urlopen(request, timeout=self.timeout) as response:
                    return json.load(response)["predictions"]
            except urllib.error.HTTPError as error:
                text = f"the server answered {error.code}: {_message(error)}"
                is_late = error.code == http.HTTPStatus.GATEWAY_TIMEOUT
                raise InputError(f"{text} ({_SERVER_LIMIT})" if is_late else text) from error
            except (OSError, http.client.HTTPException) as error:
                cause = getattr(error, "reason", error)
                if isinstance(cause, TimeoutError):
                    raise InputError(
                        f"no answer in {self.timeout:g} s; raise --timeout ({_SERVER_LIMIT})"
                    ) from error
                raise InputError(f"cannot reach the server ({cause}); is it running?") from error


def _message(error: urllib.error.HTTPError) -> str:
    """TF Serving's own words or, from a proxy in between, the start of its page."""
    with error:
        text = error.read(2**16).decode(errors="replace")
    try:
        text = str(json.loads(text)["error"])
    except (ValueError, KeyError, TypeError):
        text = text or error.reason
    return " ".join(text.split())[:1000]
