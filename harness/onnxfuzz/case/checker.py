"""What ONNX's own checker says of a model."""

from dataclasses import replace

import onnx

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case, Port
from onnxfuzz.case.protos import to_port


def refusal(model: bytes) -> str:
    """The checker's message, with strict shape inference on. It is empty if the model is accepted."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error).strip()
    return ""


def redeclared(case: Case) -> Case:
    """The case with the types and ranks that ONNX infers for its outputs.

    Our kernels give no result for an invalid node, so its outputs keep whatever was declared before the case
    was minimised. An output whose rank is unknown becomes a vector, because the checker demands a shape.
    """
    model = onnx.ModelProto.FromString(codec.model_bytes(case.graph))
    for output in model.graph.output:
        output.ClearField("type")
    inferred = onnx.shape_inference.infer_shapes(model).graph.output
    ports: list[Port] = []
    for old, new in zip(case.graph.outputs, inferred, strict=True):
        port = to_port(new) if new.type.tensor_type.elem_type else old
        shape = old.shape if port.shape is None else port.shape
        ports.append(port._replace(shape=(None,) * (1 if shape is None else len(shape))))
    return case._replace(graph=replace(case.graph, outputs=tuple(ports), serialised=None))
