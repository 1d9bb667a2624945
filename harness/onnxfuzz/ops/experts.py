"""onnxruntime's mixture of experts."""

from math import prod
from typing import Any

from onnxfuzz.kernels import experts
from onnxfuzz.ops.description import Call, Site, Value
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.vendor import FLOATS, vendor


def _draw(site: Site) -> Call:
    rng, x = site.rng, site.data(2, 3)
    # The kernel takes a pass for each expert, so their number never grows with a long axis.
    count, hidden, inner = min(site.size(6, 1), 6), x.shape[-1], site.size(9, 1)
    name = rng.choice((*experts.ACTIVATIONS, "swiglu", "swiglu"))
    attrs: dict[str, Any] = {"activation_type": name, "k": rng.randint(1, count)}
    attrs |= maybe(site, 0.6, normalize_routing_weights=(0, 1, 1))
    if name == "swiglu":
        attrs["swiglu_fusion"] = rng.choice((1, 1, 1, 2))
        attrs |= maybe(
            site, 0.5, activation_alpha=(1.702, 0.5), activation_beta=(1.0, -0.5), swiglu_limit=(0.5, 7.0)
        )
    inputs: list[Value | None] = [x, site.operand((prod(x.shape[:-1]), count))]
    for shape in ((count, inner * (1 + (name == "swiglu")), hidden), (count, hidden, inner)):
        inputs.append(site.operand(shape, role="weight"))
        inputs.append(site.operand(shape[:2], role="weight") if rng.random() < 0.5 else None)
    return Call(inputs, attrs)


OPS = [
    vendor(
        "MoE",
        experts.mixture,
        _draw,
        "Each token goes through the two layers of the k experts with the highest scores, and their results "
        "are weighted by the softmax of the scores.",
        "input:T router_probs:T fc1_experts_weights:T fc1_experts_bias?:T fc2_experts_weights:T "
        "fc2_experts_bias?:T -> output:T",
        {"T": FLOATS},
    )
]
