"""A finding of one node as a gtest case in the style of onnxruntime's `OpTester`."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array, DType, Node
from onnxfuzz.report.export.subject import NotExportable, Subject
from onnxfuzz.report.export.tolerance import fitted

_TYPES = {
    "bool": "bool",
    "float16": "MLFloat16",
    "bfloat16": "BFloat16",
    "float32": "float",
    "float64": "double",
    "object": "std::string",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_MOST_ELEMENTS = 20_000
_WIDTH = 116
_FILE = """\
{heading}

#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "test/providers/provider_test_utils.h"

namespace onnxruntime {{
namespace test {{

TEST({suite}, Finding_{name}) {{
{body}
}}

}}  // namespace test
}}  // namespace onnxruntime
"""


def write_gtest(subject: Subject, into: Path) -> list[str]:
    node, case = _only_node(subject), subject.evidence.case
    subject.require_plain_run("an OpTester case")
    fit = fitted(subject)
    if fit is None and subject.must_run:
        raise _refusal("OpTester compares every output, and no single tolerance covers the right results")
    graph, tensors = case.graph, case.tensors()
    lines = [f"OpTester test({_string(node.op)}, {graph.version(node.domain)}, {_string(node.domain)});"]
    if any(port.shape != feed.shape for port, feed in zip(graph.inputs, case.feeds, strict=True)):
        lines.append("test.AddShapeToTensorData(false);  // The model does not fix the shapes of its inputs.")
    lines += [f"test.AddAttribute({_string(name)}, {_attribute(name, x)});" for name, x in node.attrs.items()]
    for name in node.inputs:
        if name:
            constant = ", /*is_initializer=*/true" * (name in graph.constants)
            lines += _tensor("AddInput", name, tensors[name], constant)
        else:
            lines.append("test.AddOptionalInputEdge<float>();")
    values = fit.outputs if fit else _placeholders(subject)
    outputs = {port.name: value for port, value in zip(graph.outputs, values, strict=True)}
    for name in node.outputs:
        if not name:
            lines.append("test.AddOptionalOutputEdge<float>();")
            continue
        lines += _tensor("AddOutput", name, np.asarray(outputs[name]))
        if fit and outputs[name].dtype.kind not in "bO":
            lines.append(f"test.SetOutputAbsErr({_string(name)}, {_float(fit.tolerance.atol, 'float')});")
            lines.append(f"test.SetOutputRelErr({_string(name)}, {_float(fit.tolerance.rtol, 'float')});")
    if fit:
        lines.append("test.Run();")
    else:
        lines += [
            "// No result is defined, so the outputs above are placeholders. The child process must survive,",
            "// and what OpTester reports inside it does not count.",
            "auto survive = [&test] {",
            "  try {",
            "    test.Run();",
            "  } catch (...) {",
            "  }",
            "  std::_Exit(0);",
            "};",
            'EXPECT_EXIT(survive(), ::testing::ExitedWithCode(0), "");',
        ]
    text = _FILE.format(
        heading="\n".join(f"// {line}" for line in subject.heading()),
        suite="OnnxfuzzTest" if fit else "OnnxfuzzDeathTest",
        name=subject.name,
        body=textwrap.indent("\n".join(lines), "  "),
    )
    (into / f"{subject.name}_test.cc").write_text(text, "utf-8")
    return ["it does not fail every time, so run it with --gtest_repeat."] * subject.evidence.finding.flaky


def _refusal(reason: str) -> NotExportable:
    return NotExportable(f"{reason}. Use --format onnx or --format pytest.")


def _only_node(subject: Subject) -> Node:
    graph = subject.evidence.case.graph
    if len(graph.nodes) != 1:
        raise _refusal(f"an OpTester case holds a single node, and its model has {len(graph.nodes)}")
    (node,) = graph.nodes
    if node.graphs or graph.function(node) or graph.foreign:
        raise _refusal("an OpTester case holds no nested graph, function or sparse initializer")
    if set(filter(None, node.outputs)) != {port.name for port in graph.outputs}:
        raise _refusal("OpTester reads exactly the outputs of the node, and its model has other outputs")
    if set(filter(None, node.inputs)) != set(subject.evidence.case.tensors()):
        raise _refusal("OpTester feeds exactly the inputs of the node, and its model has other inputs")
    if subject.adapter.falls_back:
        raise _refusal(f"it needs {subject.engine}, and an OpTester case passes in a build without that")
    if subject.evidence.finding.optimiser or subject.adapter.name == "rewrite":
        raise _refusal("it is a bug in a rewrite of the graph, and an OpTester case tests a kernel")
    return node


def _placeholders(subject: Subject) -> list[Array]:
    """Make placeholder outputs. `OpTester` needs a value for each, although this test ignores the result."""
    if subject.evidence.expected is not None:
        return [bounds.pick() for bounds in subject.evidence.expected]
    values = []
    for port in subject.evidence.case.graph.outputs:
        shape = [size if isinstance(size, int) else 1 for size in port.shape or ()]
        _type(port.dtype)
        values.append(np.broadcast_to(np.array("" if port.dtype.hasobject else 0, port.dtype), shape))
    return values


def _type(dtype: DType) -> str:
    if dtype.name not in _TYPES:
        raise _refusal(f"a value of type {containers.spelling(dtype)} cannot be written as an OpTester case")
    return _TYPES[dtype.name]


def _tensor(method: str, name: str, value: Array, more: str = "") -> Iterator[str]:
    kind = _type(value.dtype)
    if value.size > _MOST_ELEMENTS:
        raise _refusal(
            f"it has a tensor of {value.size} elements, and a C++ source may hold {_MOST_ELEMENTS}"
        )
    shape = f"std::vector<int64_t>{{{', '.join(map(str, value.shape))}}}"
    yield f"test.{method}<{kind}>({_string(name)}, {shape}, std::initializer_list<{kind}>{{"
    row = "   "
    for item in _elements(value.reshape(-1)):
        if row.strip() and len(row) + len(item) > _WIDTH:
            yield row
            row = "   "
        row += f" {item},"
    yield from [row] * bool(value.size)
    yield f"}}{more});"


def _elements(flat: Array) -> Sequence[str]:
    kind = _type(flat.dtype)
    if flat.dtype.hasobject:
        return [_std_string(item) for item in flat]
    if kind in ("MLFloat16", "BFloat16"):
        return [f"{kind}::FromBits({bits:#06x})" for bits in np.ascontiguousarray(flat).view(np.uint16)]
    if flat.dtype.kind == "f":
        return [_float(item, kind) for item in flat.tolist()]
    return [str(item).lower() if kind == "bool" else _integer(item) for item in flat.tolist()]


def _integer(number: int) -> str:
    return (
        "std::numeric_limits<int64_t>::min()" if number == -(2**63) else f"{number}{'u' * (number >= 2**63)}"
    )


def _float(number: float, kind: str) -> str:
    exact = float(np.float32(number)) if kind == "float" else number
    if not math.isfinite(exact):
        special = "quiet_NaN" if math.isnan(exact) else "infinity"
        return f"{'-' * (math.copysign(1, exact) < 0)}std::numeric_limits<{kind}>::{special}()"
    return f"{np.float32(number)!s}f" if kind == "float" else repr(number)


def _attribute(name: str, value: Any) -> str:
    items = value if isinstance(value, tuple) else (value,)
    for python, kind, spell in (
        (int, "int64_t", _integer),
        (float, "float", lambda number: _float(number, "float")),
        (str, "std::string", _std_string),
    ):
        if items and all(type(item) is python for item in items):
            kind = f"std::vector<{kind}>" if isinstance(value, tuple) else kind
            return f"{kind}{{{', '.join(map(spell, items))}}}"
    raise _refusal(f"its attribute {name!r} is not a number, a string, or a list that holds some")


def _encoded(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode("utf-8", "surrogateescape")


def _string(text: str | bytes) -> str:
    """Return a C++ literal in plain ASCII.

    Octal escapes are used because they end after three digits, and `?` is escaped because it could begin a
    trigraph.
    """
    spelt = (chr(x) if 32 <= x < 127 and chr(x) not in '"\\?' else f"\\{x:03o}" for x in _encoded(text))
    return f'"{"".join(spelt)}"'


def _std_string(text: str | bytes) -> str:
    """Return a `std::string` expression with an explicit length, since the text may hold a NUL."""
    return f"std::string({_string(text)}, {len(_encoded(text))})"
