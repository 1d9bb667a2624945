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


def scale(model, **factors):
    """Multiply these weights. Two that cancel change only the tensors between them."""
    for weight in model.graph.initializer:
        values = onnx.numpy_helper.to_array(weight) * factors.get(weight.name, 1)
        weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))


def to_gemm(model, wrong=-1):
    """Fuse each MatMul and Add, and rename every inner tensor. The `wrong` Gemm loses its bias."""
    nodes, ports = list(model.graph.node), {x.name for x in (*model.graph.output, *model.graph.input)}
    made = {node.output[0]: f"new {i}" for i, node in enumerate(nodes) if node.output[0] not in ports}
    fused = []
    for index, node in enumerate(nodes):
        op, inputs = node.op_type, list(node.input)
        if op == "Add":
            op, inputs = "Gemm", [*nodes[index - 1].input, *inputs[1:] * (index // 3 != wrong)]
        if op != "MatMul":
            inputs, outputs = ([made.get(name, name) for name in names] for names in (inputs, node.output))
            fused.append(onnx.helper.make_node(op, inputs, outputs))
    del model.graph.node[:]
    model.graph.node.extend(fused)
