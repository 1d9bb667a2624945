"""A graph as a `.tflite` file. The numbers are those of TFLite's `schema.fbs`, which only ever grows."""

import struct
from functools import lru_cache

import numpy as np

from onnxfuzz.case import tflite_ops as ops
from onnxfuzz.case.model import Array, DType, Graph, Node, Shape
from onnxfuzz.case.tflite_buffers import Piece, Scalar, blob, finish, numbers, string, table, vector

TENSOR_TYPES = {
    np.dtype(name): code
    for name, code in {
        **{"float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int64": 4, "bool": 6, "int16": 7},
        **{
            "complex64": 8,
            "int8": 9,
            "float64": 10,
            "complex128": 11,
            "uint64": 12,
            "uint32": 15,
            "uint16": 16,
        },
    }.items()
}
OPCODES = {ops.DIV: 42, ops.LSTM: 44, ops.BIDIRECTIONAL_LSTM: 52, "Mod": 95}
_OPTION_TYPES = {ops.DIV: 29, ops.LSTM: 71, ops.BIDIRECTIONAL_LSTM: 69, "Mod": 72}

Grid = tuple[float, int]
"""A scale and a zero point."""


class NotExpressible(Exception):
    """The graph has no TFLite equivalent."""


def write_tflite(graph: Graph) -> bytes:
    if any(node.op == ops.MODEL for node in graph.nodes):
        return _carried(graph)
    try:
        return _TfliteWriter(graph).finish()
    except (KeyError, IndexError, TypeError, ValueError, OverflowError, struct.error) as error:
        raise NotExpressible(f"the graph is too malformed for a .tflite file: {error!r}") from error


def _carried(graph: Graph) -> bytes:
    node = graph.nodes[0]
    inputs, outputs = (tuple(port.name for port in ports) for ports in (graph.inputs, graph.outputs))
    model = node.attrs.get("model")
    if (
        len(graph.nodes) > 1
        or (node.inputs, node.outputs) != (inputs, outputs)
        or not isinstance(model, np.ndarray)
    ):
        raise NotExpressible("a .tflite file with other operators runs only as it stands")
    return model.tobytes()


class _TfliteWriter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.indices: dict[str, int] = {}
        self.tensors: list[tuple[str, DType, Shape, int, bool]] = []
        """Name, dtype, shape (-1 where it is free), buffer and whether it is a variable."""
        self.grids: dict[int, Grid] = {}
        self.buffers = [table({})]
        self.states: list[ops.LstmState] = []
        self.ieee: list[int] = []
        self.declared = {port.name: _shape(port.shape) for port in graph.outputs}
        for port in graph.inputs:
            self.define(port.name, port.dtype, _shape(port.shape))
        for name, value in graph.constants.items():
            self.constant(name, value)

    def define(self, name: str, dtype: DType, shape: Shape, buffer: int = 0, variable: bool = False) -> int:
        if dtype not in TENSOR_TYPES:
            raise NotExpressible(f"TFLite has no {dtype.name}")
        self.tensors.append((name, dtype, shape, buffer, variable))
        if not variable:
            self.indices[name] = len(self.tensors) - 1
        return len(self.tensors) - 1

    def constant(self, name: str, value: Array) -> None:
        self.define(name, value.dtype, value.shape, len(self.buffers))
        self.buffers.append(table({0: blob(value.tobytes(), value.nbytes)}))

    def finish(self) -> bytes:
        graph = self.graph
        kinds = [_kind(node) for node in graph.nodes]
        used = list(dict.fromkeys(kinds))
        operators = [
            self.operator(node, kind, used.index(kind)) for node, kind in zip(graph.nodes, kinds, strict=True)
        ]
        subgraph = {
            0: vector([_tensor(*tensor, self.grids.get(i)) for i, tensor in enumerate(self.tensors)]),
            1: numbers("i", [self.indices[port.name] for port in graph.inputs]),
            2: numbers("i", [self.indices[port.name] for port in graph.outputs]),
            3: vector(operators),
        }
        # The buffers are not last, as XNNPACK may read a few bytes past the end of one.
        model: dict[int, Scalar | Piece] = {
            0: ("I", 3),
            3: string(ops.Notes(self.states, self.ieee).text()),
            4: vector(self.buffers),
            1: vector([_opcode(kind) for kind in used]),
            2: vector([table({**subgraph})]),
        }
        return finish(table(model), b"TFL3")

    def operator(self, node: Node, kind: str, opcode: int) -> Piece:
        dtype = self.tensors[self.indices[node.inputs[0]]][1]
        if not node.domain and dtype.name not in ops.FROM_ONNX[node.op]:
            raise NotExpressible(f"TFLite has nothing that means ONNX's {node.op} of {dtype.name}")
        inputs = self.lstm_inputs(node) if kind in ops.SIDES else [self.indices[name] for name in node.inputs]
        names = node.outputs
        if kind == ops.BIDIRECTIONAL_LSTM and not node.attrs.get("merge_outputs"):
            names = (*names, "")[:2]
        outputs = [self.define(name, dtype, self.declared.get(name, ())) for name in names]
        if node.op == ops.DIV and dtype.name in ops.QUANTISED:
            for side, index in zip("aby", (*inputs, *outputs), strict=True):
                grid = (node.attrs.get(f"{side}_scale", 1.0), node.attrs.get(f"{side}_zero_point", 0))
                if self.grids.setdefault(index, grid) != grid:
                    raise NotExpressible("a TFLite tensor has only one scale and zero point")
        if node.op == "Div" and dtype.kind == "f":
            if len(self.graph.nodes) > 1:
                raise NotExpressible(
                    "float Div is lowered only on its own, where its operands can be checked"
                )
            self.ieee = inputs
        return table(
            {
                0: ("I", opcode),
                1: numbers("i", inputs),
                2: numbers("i", outputs),
                3: ("B", _OPTION_TYPES[kind]),
                4: _options(node, kind),
            }
        )

    def lstm_inputs(self, node: Node) -> list[int]:
        given = {name: self.indices[value] for name, value in ops.in_use(node.op, node.inputs).items()}
        batch = (given["input"], 1 if node.attrs.get("time_major", 1) else 0)
        for side in ops.SIDES[node.op]:
            for state, axis in zip(ops.STATES, (1, 0), strict=True):
                sizes = (batch, (given[f"{side}recurrent_to_output"], axis))
                shape = tuple(self.tensors[tensor][2][at] for tensor, at in sizes)
                variable = self.define(side + state, np.dtype(np.float32), shape, variable=True)
                self.states.append(ops.LstmState(variable, given.get(side + state, -1), sizes))
                given[side + state] = variable
        return [given.get(name, -1) for name in ops.OPERANDS[node.op]]


def _kind(node: Node) -> str:
    if node.domain == ops.DOMAIN and node.op in OPCODES:
        return node.op
    if not node.domain and node.op == "Div" and not node.attrs:
        return ops.DIV
    if not node.domain and node.op == "Mod" and not node.attrs.get("fmod"):
        return node.op
    raise NotExpressible(f"this {node.op} has no counterpart among the TFLite operators that we write")


def _shape(declared: tuple[int | str | None, ...] | None) -> Shape:
    return tuple(size if isinstance(size, int) and size >= 0 else -1 for size in declared or ())


def _options(node: Node, kind: str) -> Piece:
    if kind == "Mod":
        return table({})
    if kind == ops.DIV:
        return table({0: ("b", ops.ACTIVATIONS.index(node.attrs.get("activation", "NONE")))})
    attrs = {**ops.LSTM_DEFAULTS, **node.attrs}
    flags = ("time_major",) if kind == ops.LSTM else ("merge_outputs", "time_major")
    fields = [
        ("b", ops.ACTIVATIONS.index(attrs["activation"])),
        *(("f", attrs[clip]) for clip in ("cell_clip", "proj_clip")),
        *(("?", attrs[flag]) for flag in flags),
    ]
    return table(dict(enumerate(fields)))


@lru_cache
def _opcode(kind: str) -> Piece:
    return table({0: ("b", OPCODES[kind]), 3: ("i", OPCODES[kind])})


@lru_cache(maxsize=1 << 14)
def _tensor(name: str, dtype: DType, shape: Shape, buffer: int, variable: bool, grid: Grid | None) -> Piece:
    fields: dict[int, Scalar | Piece] = {
        0: numbers("i", [1 if size < 0 else size for size in shape]),
        1: ("b", TENSOR_TYPES[dtype]),
        2: ("I", buffer),
        3: string(name),
    }
    if grid is not None:
        fields[4] = table({2: numbers("f", grid[:1]), 3: numbers("q", grid[1:])})
    if variable:
        fields[5] = ("?", True)
    if -1 in shape:
        fields[7] = numbers("i", shape)
    return table(fields)
