"""What there is to test in an engine, and which of its named parts have been reached."""

from onnxfuzz.engines.adapter import Support
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.registry import OPS


def supported(support: Support) -> dict[str, list[str]]:
    """By operator, the dtypes that we can generate and the engine claims."""
    source = Source(
        0, [key for key, op in OPS.items() if not op.domain or key in (support.ops or ())], support
    )
    return {op: sorted({NAMES[dtype] for dtype in source.newest_dtypes(op)}) for op in source.ops}


def code_reached(engine: Engine) -> dict[str, dict[str, tuple[int, int]]]:
    return {}
