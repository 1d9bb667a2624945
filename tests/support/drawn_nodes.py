"""Single nodes as the operators' own descriptions draw them, and kernels called by operator name."""

import numpy as np

from onnxfuzz.case.model import Node
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.builder import Builder
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BY_NAME, NAMES
from onnxfuzz.ops.description import OLDEST_OPSET
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET

STANDARD = sorted(name for name, op in OPS.items() if op.standard)
VENDOR = sorted(name for name, op in OPS.items() if op.schema and op.name != "QLinearSoftmax")
"""Without the one that has an attribute named `opset`."""
NESTING = ["If", "Loop", "Scan", "SequenceMap"]
EVERYTHING = Support(opsets=range(OLDEST_OPSET, NEWEST_OPSET + 1), dtypes=frozenset(BY_NAME))


def drawn(op, count, seed=0):
    """Examples of one drawn node each, over every opset. The kernel may have declined it.

    The data has a dtype with arithmetic, if the operator takes any.
    """
    source = Source(seed, [op], EVERYTHING)
    opsets = [opset for opset in source.opsets if source.dtypes(op, opset)]
    for _ in range(count):
        with np.errstate(all="ignore"):
            builder = Builder(source, Editor(source.rng.choice(opsets), source.options()))
            dtypes = source.dtypes(op, builder.opset)
            builder.dtype = source.rng.choice([dtype for dtype in dtypes if dtype in NAMES] or dtypes)
            builder.elements = min(builder.elements, 200)
            builder.last_node(op)
            example = builder.seal()
        yield example


def applied(op, *operands, opset=21, outputs=1, **attrs):
    """What is expected after one node, whose results are "y0", "y1", ... Operands are arrays or bounds."""
    expected = Expected(opset)
    names = tuple("" if x is None else f"x{position}" for position, x in enumerate(operands))
    with np.errstate(all="ignore"):
        for name, x in zip(names, operands, strict=True):
            if name:
                expected.values[name] = x if isinstance(x, Bounds) else Bounds.exactly(np.asarray(x))
        results = tuple(f"y{position}" for position in range(outputs))
        expected.apply(Node(op.rpartition(".")[2], names, results, attrs, op.rpartition(".")[0]))
    return expected


def result(op, *operands, **attrs):
    return applied(op, *operands, **attrs).values["y0"]
