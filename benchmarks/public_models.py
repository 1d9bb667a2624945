"""Real models from Hugging Face, each with inputs of the size that people give it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from language_models import flan_t5_encoder, smollm_decoder
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from onnxfuzz.case.model import Array

Feeds = dict[str, Array]
_rng = np.random.default_rng(0)


def _normal(*shape: int) -> Array:
    return _rng.standard_normal(shape, np.float32)


def _minilm(file: str) -> tuple[Path, Feeds]:
    ids = _rng.integers(1000, 30000, (1, 128))
    feeds = {"input_ids": ids, "attention_mask": (np.arange(128) < 100)[None] * 1, "token_type_ids": ids * 0}
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", file)), feeds


def _whisper_decoder(folder: Path) -> tuple[Path, Feeds]:
    """One If, whose branches are the whole decoder without and with its cache."""
    feeds = {"input_ids": np.array([[2425]]), "encoder_hidden_states": _normal(1, 300, 384)}
    for layer in range(4):
        for side, length in (("decoder", 12), ("encoder", 300)):
            for part in ("key", "value"):
                feeds[f"past_key_values.{layer}.{side}.{part}"] = _normal(1, 6, length, 64)
    feeds["use_cache_branch"] = np.array([True])
    return Path(hf_hub_download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx")), feeds


def _kokoro(folder: Path) -> tuple[Path, Feeds]:
    """Text to speech, with six bidirectional LSTMs."""
    feeds = {"input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]), "style": _normal(1, 256) / 10}
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    return Path(path), {**feeds, "speed": np.ones(1, np.float32)}


def _pyannote(folder: Path) -> tuple[Path, Feeds]:
    """Who speaks when, in five seconds of sound: four bidirectional LSTMs of 128 units over 293 steps."""
    path = hf_hub_download("onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx")
    return Path(path), {"input_values": _normal(1, 1, 80_000) / 10}


def _resnet18(folder: Path) -> tuple[Path, Feeds]:
    """The published weights, in the graph that an exporter gives them."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes: list[onnx.NodeProto] = []

    def add(op: str, *inputs: str, **attrs: object) -> str:
        name = f"{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, **attrs))  # type: ignore[arg-type]
        return name

    def conv(x: str, name: str, norm: str, stride: int = 1) -> str:
        pad = weights[f"{name}.weight"].shape[2] // 2
        y = add("Conv", x, f"{name}.weight", strides=[stride] * 2, pads=[pad] * 4)
        return add("BatchNormalization", y, *(f"{norm}.{part}" for part in _NORM))

    x = add(
        "MaxPool",
        add("Relu", conv("image", "conv1", "bn1", 2)),
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
    )
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = add("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 1 + halves))
        y = conv(y, f"{block}.conv2", f"{block}.bn2")
        shortcut = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
        x = add("Relu", add("Add", y, shortcut))
    x = add("Gemm", add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    image, scores = (
        helper.make_tensor_value_info(name, 1, shape) for name, shape in (("image", _IMAGE), (x, None))
    )
    constants = [numpy_helper.from_array(value, name) for name, value in weights.items() if value.ndim]
    graph = helper.make_graph(nodes, "resnet18", [image], [scores], constants)
    path = folder / "resnet18.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path, {"image": _normal(*_IMAGE)}


_IMAGE = (1, 3, 224, 224)
_NORM = ("weight", "bias", "running_mean", "running_var")
MODELS: dict[str, Callable[[Path], tuple[Path, Feeds]]] = {
    "minilm": lambda _: _minilm("onnx/model.onnx"),
    "minilm-quantised": lambda _: _minilm("onnx/model_quantized.onnx"),
    "resnet18": _resnet18,
    "whisper-decoder": _whisper_decoder,
    "pyannote": _pyannote,
    "kokoro": _kokoro,
    "flan-t5-float16": flan_t5_encoder,
    "smollm-4-bit": smollm_decoder,
}
"""Each takes a folder that it may write to."""
