"""Converts a signature to one ONNX file, with the model's card in its metadata."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import keras
import onnx
import onnxruntime
import tensorflow as tf
from tf2onnx import optimizer, tfonnx

from pc_lnl.exporters.onnx_handlers import HANDLERS
from pc_lnl.exporters.onnx_substitutes import SUBSTITUTES
from pc_lnl.exporters.saved_model import Signature
from pc_lnl.ops.substitution import substituted
from pc_lnl.storage.card import FILE_NAME, Card
from tfrecords_tools.errors import InputError, as_input_error

OPSET = 18


def write_onnx(network: keras.Model, signature: Signature, card: Card, file: Path) -> None:
    """`signature` runs `network`. Its inputs and outputs keep their names."""
    with as_input_error("the model", "does not convert to ONNX"):
        model = _simplified(convert(_traced(network, signature)))
    onnx.helper.set_model_props(model, {FILE_NAME: card.to_json()})
    onnx.save(model, file)


def convert(function: tf.types.experimental.ConcreteFunction) -> onnx.ModelProto:
    """Converts a function that has no variables and returns a dict."""
    inputs = {x.name: x.op.name for x in function.inputs}
    outputs = {x.name: name for name, x in function.structured_outputs.items()}
    with tf.Graph().as_default() as source:
        tf.import_graph_def(function.graph.as_graph_def(add_shapes=True), name="")
        graph = tfonnx.process_tf_graph(
            source,
            opset=OPSET,
            custom_op_handlers=HANDLERS,
            input_names=list(inputs),
            output_names=list(outputs),
            tensors_to_rename=inputs | outputs,
        )
    # Its other optimisers take most of a minute, and gain nothing over ONNX Runtime's.
    optimizers = {"identities": optimizer.IdentityOptimizer}
    model = optimizer.optimize_graph(graph, False, optimizers).make_model("pc-lnl")
    # tf2onnx leaves an op that it does not know in the graph.
    kinds = {node.op_type for node in _nodes(model.graph)}
    if unknown := sorted(kind for kind in kinds if not onnx.defs.has(kind)):
        raise InputError(f"uses {', '.join(unknown)}, which ONNX lacks; export a SavedModel")
    return model


class _ConstantWeights(keras.StatelessScope):
    """Makes each weight a constant where it is read.

    Frozen afterwards, weights would pass through the loops as state, which no runtime folds.
    """

    def __init__(self, network: keras.Model) -> None:
        super().__init__()
        self.values = {id(variable): variable.numpy() for variable in network.variables}

    def get_current_value(self, variable: keras.Variable) -> tf.Tensor:
        return tf.constant(self.values[id(variable)])


def _traced(network: keras.Model, signature: Signature) -> tf.types.experimental.ConcreteFunction:
    function, specs = signature
    with substituted(SUBSTITUTES), _ConstantWeights(network):
        return tf.function(function, autograph=False).get_concrete_function(*specs)


def _simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """Folds constants now rather than at every start. The basic level adds only standard ops."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3  # errors
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch, "simplified.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        simplified = onnx.load(options.optimized_model_filepath)
    # The runtime lists every operator set that it knows.
    del simplified.opset_import[:]
    simplified.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    return simplified


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Those in loops and branches too."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
