"""A declared limit excuses a refusal only if the case has what the message speaks of."""

import numpy as np
import pytest

from onnxfuzz.case.model import Node
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.lacking import is_lacked
from onnxfuzz.engines.profile_file import shipped_profile
from onnxfuzz.oracle.judge import examine
from support.examples import example

LACKING = shipped_profile("onnxruntime")
IMAGE = np.ones((1, 1, 9), np.float32)
EMPTY = np.ones((1, 0, 9), np.float32)
BYTES = np.ones((2, 2), np.uint8)
SCALAR = np.ones((), np.float32)
OFFSETS = np.zeros((1, 18, 1, 1), np.float32)


def single(op, *operands, **attrs):
    tensors = dict(zip("abcd", operands, strict=False))
    return example([(op, tuple(tensors), ("y",), attrs)], tensors, opset=21).case


def vendors(op, *operands, constants="", domain="com.microsoft", **attrs):
    tensors = dict(zip("abcdefgh", operands, strict=False))
    return example([Node(op, tuple(tensors), ("y",), attrs, domain)], tensors, constants).case


def cached(outputs, inputs=("x",), **attrs):
    node = Node("GroupQueryAttention", inputs, tuple(outputs), attrs, "com.microsoft")
    return example([node], {"x": IMAGE}).case


def grouped(width, operands):
    heads = np.ones((1, 1, width), np.float32)
    return vendors("GroupQueryAttention", *[heads] * operands, num_heads=2, kv_num_heads=2)


def test_a_pad_within_the_dilated_window_is_no_limit():
    with Engine("onnxruntime") as engine:
        assert examine(engine, single("AveragePool", IMAGE, kernel_shape=(3,), pads=(3, 3))).kind != "error"
        kind = examine(engine, single("MaxPool", IMAGE, kernel_shape=(3,), dilations=(3,), pads=(3, 3))).kind
        assert kind == "error" or (kind == "ok" and engine.version != "1.32.0")


@pytest.mark.parametrize(
    ("message", "has", "has_not"),
    [
        (
            "Pad should be smaller than kernel",
            single("MaxPool", IMAGE, kernel_shape=(2,), dilations=(2,), pads=(0, 3)),
            single("MaxPool", IMAGE, kernel_shape=(2,), dilations=(2,), pads=(0, 2)),
        ),
        (
            "Dilation not supported for AutoPadType",
            single("Conv", IMAGE, IMAGE, dilations=(2,), auto_pad="SAME_UPPER"),
            single("Conv", IMAGE, IMAGE, dilations=(1,), auto_pad="SAME_UPPER"),
        ),
        (
            "Invalid input shape. Only N can be zero",
            single("GlobalMaxPool", EMPTY),
            single("GlobalMaxPool", IMAGE),
        ),
        (
            "Unsupported pooling size",
            single("GlobalMaxPool", IMAGE[None, None, None]),
            single("GlobalMaxPool", IMAGE),
        ),
        ("lrn.h:24 size_ % 2 == 1 was false", single("LRN", IMAGE, size=2), single("LRN", IMAGE, size=3)),
        (
            "input1 zero point must be a scalar",
            single("MatMulInteger", BYTES, BYTES, BYTES[0]),
            single("MatMulInteger", BYTES, BYTES, BYTES[0, 0]),
        ),
        (
            "Input channels C must be positive",
            single("DeformConv", EMPTY[..., None], EMPTY[..., None], OFFSETS),
            single("DeformConv", IMAGE[..., None], IMAGE[..., None], OFFSETS),
        ),
        (
            "Output channels M (oC) must be positive",
            single("DeformConv", EMPTY[..., None], EMPTY[..., None], OFFSETS),
            single("DeformConv", IMAGE[..., None], IMAGE[..., None], OFFSETS),
        ),
        ("Either scales or sizes MUST be provided", single("Resize", SCALAR), single("Resize", IMAGE)),
        (
            "Invalid argument: input has empty dimensions",
            vendors("Scaler", SCALAR, domain="ai.onnx.ml", offset=(1.0,), scale=(2.0,)),
            vendors("Scaler", SCALAR[None], domain="ai.onnx.ml", offset=(1.0,), scale=(2.0,)),
        ),
        (
            "input1 zero point must be a scalar",
            single("MatMulInteger", BYTES[:1], BYTES, BYTES[:1, :1]),
            single("MatMulInteger", BYTES[:1], BYTES, BYTES[0, :1]),
        ),
        (
            "Could not find an implementation for Erf(13) node with name ''",
            vendors("Gelu", IMAGE.astype(np.float64)),
            vendors("Gelu", IMAGE),
        ),
        *[
            (
                "sliding_window_cache=1 requires the present_key and present_value outputs",
                cached(("y", "k", ""), sliding_window_cache=1),
                other,
            )
            for other in (cached("ykv", sliding_window_cache=1), cached("yk"))
        ],
        *[
            (
                "qk_output attribute was configured but output buffer was not",
                cached("ykv", qk_output=1),
                other,
            )
            for other in (cached("ykvq", qk_output=1), cached("ykv"))
        ],
        *[
            (
                "query_seqlens requires the present_key and present_value outputs",
                cached("yk", ("x",) * 17),
                other,
            )
            for other in (cached("ykv", ("x",) * 17), cached("yk"))
        ],
        ("head_size shall be a multiple of 16", grouped(16, 3), grouped(32, 3)),
        ("cos_cache dimension 1 must be <= head_size / 2 and a multiple of 8", grouped(4, 8), grouped(8, 8)),
        ("head_size must be a multiple of 8", grouped(8, 3), grouped(16, 3)),
        ("head_size must be a multiple of 8", grouped(24, 1), grouped(48, 1)),
        (
            "Op (QEmbedLayerNormalization) [ShapeInferenceError] Input 2 must have a non null shape",
            vendors("QEmbedLayerNormalization", BYTES, BYTES, BYTES, constants="b"),
            vendors("QEmbedLayerNormalization", BYTES, BYTES, BYTES, constants="bc"),
        ),
        *[
            (
                message,
                vendors("CausalConvWithState", IMAGE, IMAGE, state_channels_last=0),
                vendors("CausalConvWithState", IMAGE, IMAGE),
            )
            for message in (
                "extended attributes require channels_last=1",
                "does not support extended channel/state options",
            )
        ],
    ],
)
def test_a_limit_needs_what_its_message_says(message, has, has_not):
    assert is_lacked(LACKING, message, has)
    assert not is_lacked(LACKING, message, has_not)


def quantised_lstm(dtype, **zero_points):
    weights, scales = np.ones((1, 1, 4), dtype), np.ones((1, 4), np.float32)
    tensors = {"x": np.ones((1, 1, 1), np.float32), "w": weights, "r": weights, "ws": scales, "rs": scales}
    tensors |= {name: np.array([zero_points.get(name, [0] * 4)], dtype) for name in ("wz", "rz")}
    inputs = ("x", "w", "r", *[""] * 5, "ws", "wz", "rs", "rz")
    node = Node("DynamicQuantizeLSTM", inputs, ("y",), {"hidden_size": 1}, "com.microsoft")
    return example([node], tensors).case


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("operand", "other"), [("wz", "rz"), ("rz", "wz")])
def test_the_quantised_lstm_may_refuse_only_the_zero_points_that_it_names(dtype, operand, other):
    case = quantised_lstm(dtype, **{operand: [0, 0, 0, 9]})
    with Engine("onnxruntime") as engine:
        assert examine(engine, case).kind == "unsupported"
        message = engine.run(case).message
    assert not is_lacked(LACKING, message, quantised_lstm(dtype))
    assert not is_lacked(LACKING, message, quantised_lstm(dtype, **{other: [0, 0, 0, 9]}))


def test_a_vendors_refusal_is_a_limit_only_if_it_says_so():
    case = example([Node("Gelu", ("x",), ("y",), {}, "com.microsoft")], {"x": IMAGE}).case
    begins = "INVALID_ARGUMENT : Non-zero status code returned while running Gelu node. "
    assert is_lacked(LACKING, begins + "Rank 3 is not supported", case)
    assert not is_lacked(LACKING, begins + "The shapes do not match", case)


@pytest.mark.parametrize(
    ("engine", "message", "has", "has_not"),
    [
        (
            "onnxruntime",
            "We do not support type [9] for now",
            single("Optional", IMAGE),
            single("Identity", IMAGE),
        ),
        (
            "tvm",
            "object of type 'Var' has no len()",
            single("SequenceInsert", IMAGE, IMAGE),
            single("SequenceConstruct", IMAGE, IMAGE),
        ),
        (
            "tract",
            "STFT expects a constant window",
            vendors("STFT", IMAGE, np.int64(1), IMAGE[0, 0], domain="", constants="b"),
            vendors("STFT", IMAGE, np.int64(1), IMAGE[0, 0], domain="", constants="bc"),
        ),
        (
            "onnxruntime-webgpu",
            "Unsupported GRU activation for WebGPU",
            single("GRU", IMAGE, IMAGE, IMAGE, activations=("Relu", "Relu")),
            single("GRU", IMAGE, IMAGE, IMAGE),
        ),
        (
            "onnxruntime-webgpu",
            "GRU: hidden_size must be in the range [1, 4294967295]; actual: 0",
            single("GRU", IMAGE, IMAGE, IMAGE, hidden_size=0),
            single("GRU", IMAGE, IMAGE, IMAGE, hidden_size=1),
        ),
        (
            "onnxruntime-webgpu",
            "LinearAttention WebGPU kernel requires head_dim_k <= 256, got 1031",
            vendors("LinearAttention", IMAGE, IMAGE, IMAGE),
            single("Relu", IMAGE),
        ),
        (
            "onnxruntime-webgpu",
            "batch_size must be 1 when sequence_length > 1 and past context is given.",
            cached("y", ("x", *[""] * 15, "x")),
            cached("y"),
        ),
        (
            "onnxruntime-webgpu",
            "ScatterND: Reduction is not supported for data type",
            single("ScatterND", IMAGE, np.int64([[0]]), IMAGE, reduction="add"),
            single("ScatterND", IMAGE, np.int64([[0]]), IMAGE),
        ),
        (
            "onnxruntime-webgpu",
            "The Indices output is not supported yet",
            example([("MaxPool", ("x",), ("y", "i"), {"kernel_shape": (2,)})], {"x": IMAGE}).case,
            single("MaxPool", IMAGE, kernel_shape=(2,)),
        ),
        (
            "onnxruntime-webgpu",
            "Using column major storage_order is not supported yet",
            single("MaxPool", IMAGE, kernel_shape=(2,), storage_order=1),
            single("MaxPool", IMAGE, kernel_shape=(2,)),
        ),
        (
            "onnxruntime-webgpu",
            "BatchNormalization trainingMode is not supported yet",
            single("BatchNormalization", IMAGE, training_mode=1),
            single("BatchNormalization", IMAGE),
        ),
        (
            "onnxruntime-webgpu",
            "Only Conv1d, Conv2d and Conv3d are supported",
            single("Conv", *[IMAGE[None, None, None]] * 2),
            single("Conv", IMAGE, IMAGE),
        ),
        (
            "onnxruntime-webgpu",
            "Conv3D does not support grouped convolution",
            single("Conv", *[np.ones((2, n, 1, 1, 1), np.float32) for n in (2, 1)], group=2),
            single("Conv", *[IMAGE[None, None]] * 2),
        ),
    ],
)
def test_a_limit_of_any_engine_needs_what_its_message_says(engine, message, has, has_not):
    assert is_lacked(shipped_profile(engine), message, has)
    assert not is_lacked(shipped_profile(engine), message, has_not)
