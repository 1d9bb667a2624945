"""Two language models, built from their published weights in the graphs that exporters give them."""

from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (It lets safetensors read bfloat16.)
import numpy as np
import onnx
from huggingface_hub import cached_assets_path, hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from onnxfuzz.case.model import Array

_VENDOR = "com.microsoft"
_BLOCK = 32


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: Array) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, op: str, *inputs: str | Array, outputs: int = 1, **attrs: Any) -> list[str]:
        name = f"{op}_{len(self.nodes)}"
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        results = [f"{name}_{position}" for position in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, name, **attrs))
        return results

    def __call__(self, op: str, *inputs: str | Array, **attrs: Any) -> str:
        return self.node(op, *inputs, **attrs)[0]

    def save(self, name: str, feeds: dict[str, Array], outputs: list[str], dtype: int) -> Path:
        """Write the model and its inputs to Hugging Face's cache of derived files."""
        inputs = [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for key, x in feeds.items()
        ]
        results = [helper.make_tensor_value_info(key, dtype, None) for key in outputs]
        graph = helper.make_graph(self.nodes, name, inputs, results, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_VENDOR, 1)]
        path = cached_assets_path("onnxfuzz") / f"{name}.onnx"
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        np.savez(path.with_suffix(".npz"), allow_pickle=False, **feeds)
        return path


def _buckets(steps: int) -> Array:
    """T5's class of each distance: 16 for each direction, exact below 8 and logarithmic up to 128."""
    ahead = np.arange(steps) - np.arange(steps)[:, None]
    distance = np.abs(ahead)
    far = np.minimum(8 + (2 * np.log2(np.maximum(distance, 8) / 8)).astype(int), 15)
    return np.asarray(16 * (ahead > 0) + np.where(distance < 8, distance, far))


def flan_t5_encoder(folder: Path) -> tuple[Path, dict[str, Array]]:
    """google/flan-t5-small's encoder in float16. As in PyTorch, the norms and the softmax use float32."""
    stored = load_file(hf_hub_download("google/flan-t5-small", "model.safetensors"))
    g, steps, single, half = _Graph(), 64, TensorProto.FLOAT, TensorProto.FLOAT16

    def weight(name: str) -> Array:
        return np.asarray(stored[f"{name}.weight"], np.float16)

    def number(value: float) -> Array:
        return np.array(value, np.float16)

    def linear(x: str, name: str) -> str:
        return g("MatMul", x, weight(name).T)

    def norm(x: str, name: str) -> str:
        wide = g("Cast", x, to=single)
        square = g("ReduceMean", g("Pow", wide, np.array(2, np.float32)), axes=[-1])
        inverse = g("Div", np.array(1, np.float32), g("Sqrt", g("Add", square, np.array(1e-6, np.float32))))
        return g("Mul", weight(name), g("Cast", g("Mul", wide, inverse), to=half))

    def gelu(x: str) -> str:
        cubic = g("Add", x, g("Mul", g("Pow", x, number(3)), number(0.044715)))
        gate = g("Add", g("Tanh", g("Mul", cubic, number(np.sqrt(2 / np.pi)))), number(1))
        return g("Mul", g("Mul", x, number(0.5)), gate)

    hidden = g("Mul", g("Sub", number(1), g("Cast", "attention_mask", to=half)), number(-65504))
    table = weight("encoder.block.0.layer.0.SelfAttention.relative_attention_bias")
    bias = g("Add", g("Transpose", g("Gather", table, _buckets(steps)), perm=[2, 0, 1]), hidden)
    x = g("Gather", weight("shared"), "input_ids")
    for layer in (f"encoder.block.{index}.layer" for index in range(8)):
        y, heads = norm(x, f"{layer}.0.layer_norm"), np.array([1, steps, 6, 64])
        q, k, v = (
            g("Transpose", g("Reshape", linear(y, f"{layer}.0.SelfAttention.{part}"), heads), perm=order)
            for part, order in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
        )
        shares = g("Softmax", g("Cast", g("Add", g("MatMul", q, k), bias), to=single), axis=-1)
        y = g("Transpose", g("MatMul", g("Cast", shares, to=half), v), perm=[0, 2, 1, 3])
        x = g("Add", x, linear(g("Reshape", y, np.array([1, steps, -1])), f"{layer}.0.SelfAttention.o"))
        y, dense = norm(x, f"{layer}.1.layer_norm"), f"{layer}.1.DenseReluDense"
        y = g("Mul", gelu(linear(y, f"{dense}.wi_0")), linear(y, f"{dense}.wi_1"))
        x = g("Add", x, linear(y, f"{dense}.wo"))
    ids = np.random.default_rng(0).integers(1000, 30000, (1, steps))
    feeds = {"input_ids": ids, "attention_mask": (np.arange(steps) < 50)[None] * 1}
    return g.save("flan-t5-float16", feeds, [norm(x, "encoder.final_layer_norm")], half), feeds


def _four_bits(weights: Array) -> tuple[Array, Array]:
    """Packed levels and scales. In each block, the weight of the largest magnitude becomes the level -8."""
    blocks = weights.reshape(len(weights), -1, _BLOCK)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(2, keepdims=True), 2) / -8
    levels = np.clip(np.rint(blocks / scales) + 8, 0, 15).astype(np.uint8)
    return levels[..., ::2] | levels[..., 1::2] << 4, scales[..., 0]


def smollm_decoder(folder: Path) -> tuple[Path, dict[str, Array]]:
    """One step of SmolLM2-135M-Instruct after 63 cached ones, with 4-bit weights and fused operators."""
    stored = load_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"))
    g, rng, past = _Graph(), np.random.default_rng(0), 63

    def weight(name: str) -> Array:
        return np.asarray(stored[f"model.{name}.weight"], np.float32)

    def linear(x: str, name: str) -> str:
        columns, inner = stored[f"model.{name}.weight"].shape
        sizes = {"K": inner, "N": columns, "bits": 4, "block_size": _BLOCK}
        return g("MatMulNBits", x, *_four_bits(weight(name)), domain=_VENDOR, **sizes)

    def added_and_normed(x: str, y: str, name: str) -> tuple[str, str]:
        op = "SkipSimplifiedLayerNormalization"
        normed, _, _, total = g.node(op, x, y, weight(name), outputs=4, domain=_VENDOR, epsilon=1e-5)
        g.nodes[-1].output[1:3] = ["", ""]
        return total, normed

    angles = np.arange(256)[:, None] * 1e5 ** (-np.arange(32) / 32)
    rotary = [g.constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]
    feeds = {"input_ids": np.array([[2425]]), "seqlens_k": np.array([past], np.int32)}
    feeds["total_sequence_length"] = np.array(past + 1, np.int32)
    x, presents = g("Gather", weight("embed_tokens"), "input_ids"), []
    y = g("SimplifiedLayerNormalization", x, weight("layers.0.input_layernorm"), axis=-1, epsilon=1e-5)
    for index in range(30):
        layer, cache = f"layers.{index}", [f"past_key_values.{index}.{part}" for part in ("key", "value")]
        feeds |= {name: rng.standard_normal((1, 3, past, 64), np.float32) for name in cache}
        operands = [linear(y, f"{layer}.self_attn.{part}_proj") for part in "qkv"]
        operands += [*cache, "seqlens_k", "total_sequence_length", *rotary]
        heads = {"num_heads": 9, "kv_num_heads": 3, "do_rotary": 1}
        y, *present = g.node("GroupQueryAttention", *operands, outputs=3, domain=_VENDOR, **heads)
        presents += present
        x, y = added_and_normed(
            x, linear(y, f"{layer}.self_attn.o_proj"), f"{layer}.post_attention_layernorm"
        )
        gate = linear(y, f"{layer}.mlp.gate_proj")
        y = g("Mul", g("Mul", gate, g("Sigmoid", gate)), linear(y, f"{layer}.mlp.up_proj"))
        following = f"layers.{index + 1}.input_layernorm" if index < 29 else "norm"
        x, y = added_and_normed(x, linear(y, f"{layer}.mlp.down_proj"), following)
    return g.save("smollm-4-bit", feeds, [linear(y, "embed_tokens"), *presents], TensorProto.FLOAT), feeds
