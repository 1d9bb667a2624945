"""What ONNX's own checker says of a case's model."""

import onnx

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case


def refusal(case: Case) -> str:
    """The checker's message, with strict shape inference on. It is empty if the model is accepted."""
    try:
        onnx.checker.check_model(codec.model_bytes(case.graph), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error).strip()
    return ""
