"""What ONNX itself knows of a single node: the function body that defines it, and its results' types."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import onnx
import onnx.inliner
from onnx import helper

from onnxfuzz.case.codec import model_bytes
from onnxfuzz.case.model import Graph, Node, Port
from onnxfuzz.case.protos import to_graph, to_port
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands


@cache
def body_opset(key: str, opset: int) -> int | None:
    """The first opset from `opset` on at which ONNX defines the operator by a function body."""
    for version in range(opset, onnx.defs.onnx_opset_version() + 1):
        if onnx.defs.has(key, version) and any(v <= version for v in _versions(key, version)):
            return version
    return None


def _versions(key: str, opset: int) -> list[int]:
    schema: Any = onnx.defs.get_schema(key, opset)
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]


def expansion(node: Node, operands: Sequence[Port], opset: int) -> Graph:
    """The nodes that the function body of `node` stands for, with the node's own names at both ends."""
    return _expanded(_alone(node, operands, opset))


def inferred(node: Node, operands: Sequence[Port], opset: int) -> list[Port]:
    """The results of `node` that ONNX's inference finds a type for."""
    try:
        model = onnx.shape_inference.infer_shapes(_alone(node, operands, opset))
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
        return []
    return [to_port(value) for value in model.graph.value_info if value.type.tensor_type.elem_type]


def _alone(node: Node, operands: Sequence[Port], opset: int) -> bytes:
    return model_bytes(Graph((node,), tuple(operands), {}, (), opset))


@lru_cache(maxsize=1 << 10)
def _expanded(alone: bytes) -> Graph:
    model = onnx.ModelProto.FromString(alone)
    call, opset = model.graph.node[0], model.opset_import[0].version
    schema: Any = onnx.defs.get_schema(call.op_type, opset)
    version = max(v for v in _versions(call.op_type, opset) if v <= opset)
    given = {attribute.name for attribute in call.attribute}
    defaults = [a.default_value for name, a in schema.attributes.items() if name not in given]
    call.attribute.extend(default for default in defaults if default.type)
    if version in schema.function_opset_versions:
        body = schema.get_function_with_opset_version(version)
    else:
        types = {value.name: value.type.SerializeToString() for value in model.graph.input}
        try:
            body = schema.get_context_dependent_function_with_opset_version(
                version, call.SerializeToString(), [types.get(name, b"") for name in call.input]
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise InvalidOperands(str(error)) from None
        except (ValueError, RuntimeError, IndexError):
            body = b""
    function = onnx.FunctionProto.FromString(body)
    if not function.node:
        raise CannotJudge("ONNX has no function body for this form")
    function.domain = call.domain = "body"
    imports = [*function.opset_import, helper.make_opsetid(call.domain, 1)]
    graph = helper.make_graph([call], "body", [], [])
    inlined = onnx.inliner.inline_local_functions(
        helper.make_model(graph, opset_imports=imports, functions=[function])
    )
    return to_graph(inlined, set())
