"""Single nodes as the operators' own descriptions draw them, and kernels called by operator name."""

import numpy as np

from onnxfuzz.case.model import Node
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.builder import Builder
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET

STANDARD = sorted(name for name, op in OPS.items() if not op.domain)


def drawn(op, count, seed=0):
    """Trials of one node each, over every opset and dtype."""
    source = Source(seed, [op], Support(opsets=range(13, NEWEST_OPSET + 1)))
    while count:
        with np.errstate(all="ignore"):
            builder = Builder(source)
            dtypes = source.dtypes(op, builder.opset)
            if not dtypes:
                continue
            builder.dtype = source.rng.choice(dtypes)
            builder.elements = min(builder.elements, 200)
            builder.node(op)
            trial = builder.seal()
        count -= 1
        yield trial


def applied(op, *operands, opset=21, outputs=1, **attrs):
    """What is expected after one node, whose results are "y0", "y1", ... Operands are arrays or bounds."""
    expected = Expected(opset)
    names = tuple("" if x is None else f"x{position}" for position, x in enumerate(operands))
    with np.errstate(all="ignore"):
        for name, x in zip(names, operands, strict=True):
            if name:
                expected.values[name] = x if isinstance(x, Bounds) else Bounds.exactly(np.asarray(x))
        expected.apply(Node(op, names, tuple(f"y{position}" for position in range(outputs)), attrs))
    return expected


def result(op, *operands, **attrs):
    return applied(op, *operands, **attrs).values["y0"]
