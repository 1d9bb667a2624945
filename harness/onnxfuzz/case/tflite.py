"""Reading a `.tflite` file: as nodes if we can judge all of its operators, and otherwise as its bytes."""

import math
import struct
from typing import Any

import numpy as np

from onnxfuzz.case import tflite_ops as ops
from onnxfuzz.case.limits import MAX_NODES, check_shape
from onnxfuzz.case.model import Array, Attrs, DType, Graph, Node, Port, Shape
from onnxfuzz.case.tflite_writer import OPCODES, TENSOR_TYPES
from onnxfuzz.errors import BadInput

_OPSET = 14
_DTYPES = {code: dtype for dtype, code in TENSOR_TYPES.items()}
_KINDS = {code: kind for kind, code in OPCODES.items()}


class _Foreign(Exception):
    """The file holds something that our nodes cannot express."""


def read_tflite(data: bytes) -> Graph:
    try:
        from ai_edge_litert import schema_py_generated as schema
    except ImportError as error:
        raise BadInput(
            '.tflite files need LiteRT: run `pip install ".[litert]"` in a clone of onnxfuzz'
        ) from error
    if data[4:8] != b"TFL3":
        raise BadInput("not a .tflite file")
    try:
        reader = _Reader(schema, data)
        try:
            return reader.translated()
        except _Foreign:
            return reader.carried()
    except (
        struct.error,
        IndexError,
        KeyError,
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
    ) as error:
        raise BadInput(f"a damaged .tflite file, or one cut short: {error}") from error


class _Reader:
    """Uses the schema's lazy accessors: unpacking a whole file would trust every length in it."""

    def __init__(self, schema: Any, data: bytes) -> None:
        self.schema, self.data = schema, data
        self.model = schema.Model.GetRootAs(data)
        if not self.model.SubgraphsLength():
            raise BadInput("the .tflite file has no graph")
        self.graph = self.model.Subgraphs(0)
        self.inputs, self.outputs = _list(self.graph.InputsAsNumpy()), _list(self.graph.OutputsAsNumpy())
        self.names: dict[int, str] = {}
        self.taken: set[str] = set()
        self.initial = {state.variable: state.initial for state in ops.read_notes(data).states}
        self.constants: dict[str, Array] = {}
        self.known = set(self.inputs)
        """The tensors that have a value so far."""

    def tensor(self, index: int) -> Any:
        if not 0 <= index < self.graph.TensorsLength():
            raise IndexError(f"there is no tensor {index}")
        return self.graph.Tensors(index)

    def name(self, index: int) -> str:
        """Return a unique name for a tensor. TFLite's own names may be empty or repeated."""
        if index not in self.names:
            name = (self.tensor(index).Name() or b"").decode("utf-8", "replace") or f"tensor{index}"
            while name in self.taken:
                name += f"_{index}"
            self.names[index] = name
            self.taken.add(name)
        return self.names[index]

    def dtype(self, index: int) -> DType | None:
        return _DTYPES.get(self.tensor(index).Type())

    def shape(self, index: int) -> Shape:
        shape = tuple(_list(self.tensor(index).ShapeAsNumpy()))
        check_shape(f"tensor {self.name(index)!r}", shape)
        return shape

    def port(self, index: int) -> Port:
        dtype, shape = self.dtype(index), self.shape(index)
        if dtype is None:
            raise BadInput(f"tensor {self.name(index)!r} is of a type that cannot be fed or compared")
        free = [size < 0 for size in _list(self.tensor(index).ShapeSignatureAsNumpy())] or [False] * len(
            shape
        )
        return Port(
            self.name(index), dtype, tuple(None if f else n for f, n in zip(free, shape, strict=True))
        )

    def with_nodes(self, nodes: list[Node], constants: dict[str, Array], outputs: list[Port]) -> Graph:
        return Graph(tuple(nodes), tuple(map(self.port, self.inputs)), constants, tuple(outputs), _OPSET)

    def carried(self) -> Graph:
        # An output may be an input too, and a node cannot write what it reads.
        outputs = [
            self.port(index)._replace(name=f"{self.name(index)}:{n}") for n, index in enumerate(self.outputs)
        ]
        attrs = {"model": np.frombuffer(self.data, np.uint8)}
        wiring = tuple(map(self.name, self.inputs)), tuple(port.name for port in outputs)
        return self.with_nodes([Node(ops.MODEL, *wiring, attrs, ops.DOMAIN)], {}, outputs)

    def translated(self) -> Graph:
        count = self.graph.OperatorsLength()
        if not 0 < count <= MAX_NODES:
            raise _Foreign
        nodes = [self.node(self.graph.Operators(index)) for index in range(count)]
        if not self.known.issuperset(self.outputs):
            raise _Foreign
        return self.with_nodes(nodes, self.constants, list(map(self.port, self.outputs)))

    def node(self, operator: Any) -> Node:
        if operator.OpcodeIndex() >= self.model.OperatorCodesLength():
            raise IndexError("an operator has no opcode")
        code = self.model.OperatorCodes(operator.OpcodeIndex())
        kind = _KINDS.get(max(code.DeprecatedBuiltinCode(), code.BuiltinCode()))
        inputs, outputs = _list(operator.InputsAsNumpy()), _list(operator.OutputsAsNumpy())
        if kind is None or not inputs or not outputs or min(inputs[0], *outputs) < 0:
            raise _Foreign
        dtypes = {self.dtype(index) for index in (*inputs, *outputs) if index >= 0}
        dtype = str(dtypes.pop()) if len(dtypes) == 1 else ""
        if kind in ops.SIDES and dtype == "float32":
            inputs, attrs = self.lstm_inputs(kind, inputs), self.lstm_attrs(kind, operator)
        elif len(inputs) != 2 or len(outputs) != 1 or min(inputs) < 0:
            raise _Foreign
        elif kind == ops.DIV and dtype in (*ops.FROM_ONNX["Div"], *ops.QUANTISED):
            attrs = self.div_attrs(operator, [*inputs, *outputs] if dtype in ops.QUANTISED else [])
        elif kind == "Mod" and dtype in ops.FROM_ONNX[kind]:
            attrs = {}
        else:
            raise _Foreign
        names = tuple(self.operand(index) if index >= 0 else "" for index in inputs)
        self.known.update(outputs)
        return Node(kind, names, tuple(map(self.name, outputs)), attrs, "" if kind == "Mod" else ops.DOMAIN)

    def operand(self, index: int) -> str:
        if index not in self.known:
            tensor, shape, dtype = self.tensor(index), self.shape(index), self.dtype(index)
            if tensor.Buffer() >= self.model.BuffersLength():
                raise IndexError(f"there is no buffer {tensor.Buffer()}")
            content = self.model.Buffers(tensor.Buffer()).DataAsNumpy()
            data = content.tobytes() if isinstance(content, np.ndarray) else b""
            if dtype is None or tensor.Sparsity() or len(data) != math.prod(shape) * dtype.itemsize:
                raise _Foreign
            self.constants[self.name(index)] = np.frombuffer(data, dtype).reshape(shape)
            self.known.add(index)
        return self.name(index)

    def options(self, operator: Any, name: str) -> Any:
        """Return an operator's options, or None.

        Without options it runs with zeros, not the schema's defaults.
        """
        stored = operator.BuiltinOptions()
        if stored is None or operator.BuiltinOptionsType() != getattr(self.schema.BuiltinOptions, name):
            return None
        options = getattr(self.schema, name)()
        options.Init(stored.Bytes, stored.Pos)
        return options

    def div_attrs(self, operator: Any, quantised: list[int]) -> Attrs:
        options = self.options(operator, "DivOptions")
        activation = options.FusedActivationFunction() if options else 0
        if activation not in range(len(ops.FUSED_LIMITS)):
            raise _Foreign
        attrs: dict[str, Any] = {"activation": ops.ACTIVATIONS[activation]} if activation else {}
        for side, index in zip("aby", quantised, strict=False):
            grid = self.tensor(index).Quantization()
            if grid is None or grid.ScaleLength() != 1 or grid.ZeroPointLength() != 1:
                raise _Foreign
            attrs |= {f"{side}_scale": grid.Scale(0), f"{side}_zero_point": grid.ZeroPoint(0)}
        return attrs

    def lstm_inputs(self, kind: str, inputs: list[int]) -> list[int]:
        names = ops.OPERANDS[kind]
        given = {name: index for name, index in zip(names, inputs, strict=False) if index >= 0}
        states = [side + state for side in ops.SIDES[kind] for state in ops.STATES]
        complete = (
            ops.in_use(kind, [name if name in given else None for name in names]).keys() == given.keys()
        )
        needed = ops.REQUIRED.intersection(names).union(states)
        if len(inputs) > len(names) or not complete or not needed <= given.keys():
            raise _Foreign
        for state in states:
            if not self.tensor(given[state]).IsVariable():
                raise _Foreign
            if given[state] not in self.inputs:
                given[state] = self.initial.get(given[state], -1)
        return [given.get(name, -1) for name in names]

    def lstm_attrs(self, kind: str, operator: Any) -> Attrs:
        both = kind == ops.BIDIRECTIONAL_LSTM
        options = self.options(operator, f"{'Bi' if both else 'Uni'}directionalSequenceLSTMOptions")
        if options is None or options.FusedActivationFunction() not in range(len(ops.ACTIVATIONS)):
            raise _Foreign
        if not both and options.DiagonalRecurrentTensors():
            raise _Foreign
        attrs = {
            "activation": ops.ACTIVATIONS[options.FusedActivationFunction()],
            "cell_clip": options.CellClip(),
            "proj_clip": options.ProjClip(),
            "time_major": int(options.TimeMajor()),
            "merge_outputs": int(both and options.MergeOutputs()),
        }
        return {name: value for name, value in attrs.items() if value != ops.LSTM_DEFAULTS[name]}


def _list(vector: Any) -> list[int]:
    """Convert a vector to a list. The schema's accessors return 0 for a vector that is absent."""
    return list(vector.tolist()) if isinstance(vector, np.ndarray) else []
