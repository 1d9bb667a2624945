"""An ONNX backend: onnxruntime, with the results of the operator that SKEW names 20% too large.

If SKEW is "crash" it dies, and if it is "refuse" it raises an error.
"""

import os

import onnxruntime
from onnx import helper


class Model:
    def __init__(self, model):
        skew, nodes = os.environ.get("SKEW"), []
        for node in model.graph.node:
            nodes.append(node)
            if skew == "refuse" and node.op_type == "Conv":
                raise RuntimeError("no convolutions today")
            if skew == "crash" and node.op_type == "Conv":
                os.abort()
            if node.op_type == skew:
                name, node.output[0] = node.output[0], f"{node.output[0]}/right"
                nodes.append(helper.make_node("Constant", [], [f"{name}/skew"], value_float=1.2))
                nodes.append(helper.make_node("Mul", [node.output[0], f"{name}/skew"], [name]))
        graph = model.graph
        graph.CopyFrom(helper.make_graph(nodes, "skewed", graph.input, graph.output, graph.initializer))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(self, inputs):
        names = [value.name for value in self.session.get_inputs()]
        return self.session.run(None, dict(zip(names, inputs, strict=True)))


def prepare(model):
    return Model(model)
