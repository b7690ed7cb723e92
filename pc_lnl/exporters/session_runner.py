"""A script that runs an export as TF Serving does: in a session, with nothing of this package.

python session_runner.py VERSION_FOLDER REQUEST.npz ANSWERS.npz
"""

import sys

import numpy as np
import tensorflow as tf


def main(version: str, request: str, answers: str) -> None:
    """Saves the default signature's probabilities for each array in `request`."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session, np.load(request) as clouds:
        meta = tf.compat.v1.saved_model.load(session, ["serve"], version)
        functions = meta.graph_def.library.function
        nodes = [*meta.graph_def.node, *(node for f in functions for node in f.node_def)]
        marked = [x for x in (*functions, *nodes) if "_XlaMustCompile" in x.attr]
        if any(x.attr["_XlaMustCompile"].b for x in marked) or any(
            node.op.startswith("Xla") or "PyFunc" in node.op for node in nodes
        ):
            sys.exit("the graph needs XLA or Python, which TF Serving lacks")
        signature = meta.signature_def["serving_default"]
        points, output = signature.inputs["points"].name, signature.outputs["probabilities"].name
        results = [session.run(output, {points: cloud[None]}) for cloud in clouds.values()]
    np.savez(answers, *(x.reshape(-1, x.shape[-1]) for x in results))


if __name__ == "__main__":
    main(*sys.argv[1:])
