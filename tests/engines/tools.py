"""Tools from model to model, each with one habit."""

import onnx


def rename(model, old="Div", new="Div"):
    """It works in place."""
    for node in model.graph.node:
        node.op_type = new if node.op_type == old else node.op_type


def by_reciprocal(model):
    """Right for floats within rounding, and invalid for integers. It answers with a pair, as onnxsim does."""
    (node,) = model.graph.node
    model.graph.node.insert(0, onnx.helper.make_node("Reciprocal", [node.input[1]], ["inverse"]))
    node.op_type, node.input[1] = "Mul", "inverse"
    return model, True


def drop_nodes(model):
    del model.graph.node[:]
    return model


def to_own_operator(model):
    model.graph.node[0].domain = "example"
    model.opset_import.add(domain="example", version=1)
    return model


def fail(model):
    raise KeyError("b")
