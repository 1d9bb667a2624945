"""Every template, and those that a campaign can use."""

from functools import lru_cache
from typing import NamedTuple

from onnxfuzz.case.model import DType
from onnxfuzz.generate.patterns import (
    algebra,
    control,
    layers,
    layout,
    matrices,
    quantised,
    redundant,
    transformers,
    windows,
)
from onnxfuzz.generate.patterns.template import Pattern
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import FORMATS

PATTERNS: dict[str, Pattern] = {
    name: value
    for module in (algebra, control, layers, layout, matrices, quantised, redundant, transformers, windows)
    for name, value in vars(module).items()
    if isinstance(value, Pattern)
}


class Usable(NamedTuple):
    pattern: Pattern
    dtypes: list[DType]


@lru_cache(maxsize=256)
def usable(source: Source, opset: int) -> list[Usable]:
    """List the templates that the campaign can use, each repeated according to its weight."""
    found = []
    for template in PATTERNS.values():
        if opset >= template.since and all(
            op in source.ops and source.dtypes(op, opset) for op in (*template.ops, *template.also)
        ):
            first, *others = (source.dtypes(op, opset) for op in template.ops)
            dtypes = [dtype for dtype in first if all(dtype in other for other in others)]
            dtypes = [dtype for dtype in dtypes if dtype in FORMATS or not template.floats]
            found += [Usable(template, dtypes)] * (template.weight if dtypes else 0)
    return found
