"""onnxruntime's DynamicTimeWarping."""

from onnxfuzz.kernels.time_warping import dynamic_time_warping
from onnxfuzz.ops.description import Call, Site
from onnxfuzz.ops.vendor import vendor


def _draw(site: Site) -> Call:
    # The kernel takes a pass for each diagonal, so even a long axis stays short.
    shape = (*[1] * site.rng.randrange(2), min(site.size(12, 1), 300), min(site.size(40, 1), 300))
    return Call([site.upstream(2, 2) or site.operand(shape)], {})


OPS = [
    vendor(
        "DynamicTimeWarping",
        dynamic_time_warping,
        _draw,
        "The result is the rows and the columns of the cheapest path from the first element to the last, "
        "which moves down, right or both at each step.",
        "input:F -> output:int32",
        {"F": "float"},
        dynamic=True,
    )
]
