"""A small residual network, and the copies of it that converters, quantisers and optimisers make."""

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

_TEXT = """
<ir_version: 8, opset_import: ["": 17]>
network (float[1, 3, 12, 12] x) => (float[1, 10] y) {
    c1 = Conv<pads = [1, 1, 1, 1]>(x, w1)
    n1 = BatchNormalization(c1, gain, shift, mean, variance)
    r1 = Relu(n1)
    left = Conv<pads = [1, 1, 1, 1]>(r1, w2)
    right = Conv<pads = [1, 1, 1, 1]>(r1, w3)
    bent = LeakyRelu<alpha = 0.1>(left)
    sum = Add(bent, right)
    pooled = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(sum)
    flat = Flatten(pooled)
    product = MatMul(flat, w4)
    biased = Add(product, bias)
    y = Tanh(biased)
}
"""
_SHAPES = {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "w3": (8, 8, 3, 3), "w4": (72, 10), "bias": (10,)}
FEEDS = {"x": np.random.default_rng(1).standard_normal((1, 3, 12, 12), np.float32)}


def network():
    """Each node is named after its result."""
    model, rng = onnx.parser.parse_model(_TEXT), np.random.default_rng(0)
    weights = {name: rng.standard_normal(shape, np.float32) / 10 for name, shape in _SHAPES.items()}
    weights |= {name: rng.random(8, np.float32) + 0.5 for name in ("gain", "shift", "mean", "variance")}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    for one in model.graph.node:
        one.name = one.output[0]
    return model


def node(model, name):
    return next(one for one in model.graph.node if one.name == name)


def weight(model, name):
    return numpy_helper.to_array(next(one for one in model.graph.initializer if one.name == name))


def with_weight(model, name, change):
    tensor = next(one for one in model.graph.initializer if one.name == name)
    tensor.CopyFrom(numpy_helper.from_array(change(weight(model, name)), name))
    return model


def with_node(model, name, op, **attrs):
    old = node(model, name)
    old.CopyFrom(helper.make_node(op, old.input, old.output, name, **attrs))
    return model


def with_inserted(model, after, op):
    old = node(model, after)
    old.output[0] = f"{after}/before"
    place = list(model.graph.node).index(old) + 1
    model.graph.node.insert(place, helper.make_node(op, old.output, [after], "inserted"))
    return model


def renamed(model):
    """Every tensor takes the name of another, so names mislead. The nodes' names stay, as labels."""
    graph = model.graph
    names = [one.output[0] for one in graph.node]
    new = dict(zip(names, names[1:] + names[:1], strict=True)) | {"x": "image"}
    for one in graph.node:
        one.name = f"new {one.name}"
        for field in (one.input, one.output):
            field[:] = [new.get(name, name) for name in field]
    for value in (*graph.input, *graph.output):
        value.name = new[value.name]
    return model


def fused(model):
    """BatchNormalization is folded into its Conv, and MatMul and Add become a Gemm."""
    factor = weight(model, "gain") / np.sqrt(weight(model, "variance") + np.float32(1e-5))
    offset = weight(model, "shift") - weight(model, "mean") * factor
    with_weight(model, "w1", lambda w: w * factor[:, None, None, None])
    model.graph.initializer.append(numpy_helper.from_array(offset, "offset"))
    node(model, "c1").input.append("offset")
    node(model, "r1").input[0] = "c1"
    node(model, "biased").CopyFrom(helper.make_node("Gemm", ["flat", "w4", "bias"], ["dense"], "dense"))
    node(model, "y").input[0] = "dense"
    for name in ("n1", "product"):
        model.graph.node.remove(node(model, name))
    return model


def in_float16(model, keep_types=False):
    graph = model.graph
    for tensor in graph.initializer:
        with_weight(model, tensor.name, lambda w: w.astype(np.float16))
    if keep_types:
        graph.node[0].input[0], graph.node[-1].output[0] = "x16", "y16"
        graph.node.insert(0, helper.make_node("Cast", ["x"], ["x16"], "narrow", to=TensorProto.FLOAT16))
        graph.node.append(helper.make_node("Cast", ["y16"], ["y"], "widen", to=TensorProto.FLOAT))
    else:
        for value in (*graph.input, *graph.output):
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
    return model


def quantised(model, folder, form):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = iter([FEEDS])

        def get_next(self):
            return next(self.batches, None)

    onnx.save(model, folder / "float.onnx")
    quantization.quantize_static(
        folder / "float.onnx",
        folder / "quantised.onnx",
        Reader(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,
    )
    return onnx.load(folder / "quantised.onnx")
