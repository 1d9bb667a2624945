"""A case as text: a line for each tensor and node, with nested graphs and functions indented."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import UNTYPED, Array, Case, DType, Graph, Node, Opaque, Options, Reference
from onnxfuzz.case.processors import on_arm
from onnxfuzz.case.text import printable, shortened

_MAX_LINES = 60


def dtype_text(dtype: DType) -> str:
    if containers.is_container(dtype):
        return containers.spelling(dtype)
    return "" if dtype == UNTYPED else "string" if dtype.hasobject else dtype.name


def type_text(value: Array) -> str:
    """Describe a value's type, as in "float32[2, 3]" or "seq(tensor(float))"."""
    return dtype_text(value.dtype) + ("" if containers.is_container(value.dtype) else str(list(value.shape)))


def element_text(element: Any) -> str:
    return repr(str(element)) if isinstance(element, str) else str(element)


def value_text(value: Array, limit: int = 8) -> str:
    if containers.is_container(value.dtype):
        items = [value_text(part, limit // 2 + 1) for part in containers.parts(value)[:limit]]
    else:
        items = [element_text(item) for item in value.flat[:limit]]
    return f"{type_text(value)} {{{', '.join(items + ['...'] * (value.size > limit))}}}"


def attribute_text(value: Any) -> str:
    match value:
        case np.ndarray():
            return value_text(value, 4)
        case np.dtype():
            return dtype_text(value)
        case Reference():
            return f"@{value.name}"
        case Graph() | Opaque():
            return "..."
        case tuple():
            return f"[{', '.join(map(attribute_text, value))}]"
    return str(np.float32(value)) if isinstance(value, float) else element_text(value)


def attribute_texts(node: Node) -> list[str]:
    graphs = node.graphs
    return [f"{name}={attribute_text(value)}" for name, value in node.attrs.items() if name not in graphs]


def node_text(node: Node) -> str:
    attrs = ", ".join(attribute_texts(node))
    return f"{_names(node.outputs)} = {node.key}{f'<{attrs}>' if attrs else ''}({_names(node.inputs)})"


def case_text(case: Case, options: bool = True) -> str:
    """Return the case as printable text. With `options`, it also says how the case is run."""
    lines = _case(case)
    shown = [shortened(printable(line), 240) for line in islice(lines, _MAX_LINES)]
    if left := sum(1 for _ in lines):
        shown.append(f"... and {left} more lines")
    settings = [f"opset {case.graph.opset}", *(_settings(case.options) if options else ())]
    return "\n".join([*shown, printable(f"# {', '.join(settings)}")])


def _case(case: Case) -> Iterator[str]:
    graph = case.graph
    for function in graph.functions:
        attrs = f"<{', '.join(function.attrs)}>" if function.attrs else ""
        yield f"function {function.key}{attrs}({_names(function.inputs)}):"
        yield from _indented([*_nodes(function.nodes), f"return {_names(function.outputs)}"])
    for index, (port, feed) in enumerate(zip(graph.inputs, case.feeds, strict=True)):
        notes = [] if port.shape in (feed.shape, None) else [f"declared as {list(port.shape or ())}"]
        if case.earlier:
            notes.append(f"after runs on {', '.join(type_text(run[index]) for run in case.earlier)}")
        yield f"input {port.name} = {value_text(feed)}" + (f"  # {'; '.join(notes)}" if notes else "")
    yield from _body(graph)


def _body(graph: Graph) -> Iterator[str]:
    yield from (f"const {name} = {value_text(value)}" for name, value in graph.constants.items())
    yield from _nodes(graph.nodes)
    yield f"return {_names([port.name for port in graph.outputs])}"


def _nodes(nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        yield node_text(node)
        for name, graph in node.graphs.items():
            heading = f"{name}({_names([port.name for port in graph.inputs])}):"
            yield from _indented([heading, *_indented(list(_body(graph)))])


def _settings(options: Options) -> list[str]:
    counts = ((options.threads, "threads"), (options.runs, "runs"))
    return [
        f"optimiser {'on' if options.optimise else 'off'}",
        *(f"{name} off" for name in options.disabled),
        *(f"{count} {unit}" for count, unit in counts if count > 1),
        *["lossy rewrites on"] * options.lossy,
        *options.settings,
        *(
            [f"{'Arm with' if on_arm(options.cpu) else 'CPU limited to'} {options.cpu}"]
            if options.cpu
            else ()
        ),
    ]


def _names(names: Sequence[str]) -> str:
    return ", ".join(name or "_" for name in names)


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
