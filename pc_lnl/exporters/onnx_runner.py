"""A script that runs an ONNX export with ONNX Runtime and nothing of this package.

python onnx_runner.py FILE.onnx REQUEST.npz ANSWERS.npz
"""

import sys

import numpy as np
import onnxruntime


def main(file: str, request: str, answers: str) -> None:
    """Saves the probabilities for each array in `request`."""
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    with np.load(request) as clouds:
        results = [session.run(["probabilities"], {"points": x[None]})[0] for x in clouds.values()]
    np.savez(answers, *(x.reshape(-1, x.shape[-1]) for x in results))


if __name__ == "__main__":
    main(*sys.argv[1:])
