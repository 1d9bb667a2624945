"""How an operator is described to the generator, the oracle and the minimiser."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from random import Random
from typing import Any, Literal, NamedTuple, Protocol

from onnx.defs import OpSchema

from onnxfuzz.case.model import Array, Attrs, DType, Graph, Shape, operator_key
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.errors import NoKernel

OLDEST_OPSET = 7

Role = Literal["data", "weight", "positive"]
"""What an operand is for. A weight is usually a well-scaled constant; "positive" is a scale or a variance."""


class Value(NamedTuple):
    """A tensor of the graph under construction."""

    name: str
    dtype: DType
    shape: Shape


class Call(NamedTuple):
    """One use of an operator. None stands for an omitted optional input."""

    inputs: Sequence[Value | None]
    attrs: Attrs
    outputs: tuple[bool, ...] = (True,)
    """Which of its outputs are asked for."""


class Nested(Protocol):
    """A graph for an attribute. The nodes added while it is open are its own, and see every outer value."""

    def input(self, shape: Shape, dtype: DType, values: Array | None = None) -> Value:
        """Add the graph's next input.

        Pass `values` if the first pass through the graph is known to get those.
        """

    def graph(self, outputs: Sequence[Value]) -> Graph: ...


class Site(Protocol):
    """The source of an operator's operands. The generator decides their values, and whether they are fed."""

    rng: Random
    opset: int
    dtype: DType
    """The dtype of the operator's data."""

    def size(self, most: int = 1024, least: int = 0) -> int:
        """A dimension: usually small, at times 0, 1, or next to a vector width."""

    def data(self, min_rank: int = 0, max_rank: int = 6) -> Value:
        """The main operand: an earlier node's result where one fits, else a new tensor."""

    def upstream(self, min_rank: int = 0, max_rank: int = 6) -> Value | None:
        """The earlier result that `data` would give, for an operator that shapes a new tensor itself."""

    def partner(self, value: Value, dtype: DType | None = None, *, widen: bool = True) -> Value:
        """An operand that broadcasts with `value`; without `widen`, only towards its shape."""

    def operand(self, shape: Shape, dtype: DType | None = None, role: Role = "data") -> Value:
        """An operand of exactly this shape."""

    def literal(self, values: Any, dtype: DType | None = None) -> Value:
        """An operand with exactly these values, such as axes or lengths.

        It is int64 by default, and usually constant.
        """

    def either(self, values: Array) -> Value:
        """An operand with exactly these values that is as often fed as constant, such as a condition."""

    def nested(self) -> AbstractContextManager[Nested]: ...

    def helper(self, op: str, *inputs: Value | None, **attrs: Any) -> Value:
        """Add a node that the drawn one needs, even if the campaign excludes its operator.

        Return its result.
        """

    def extended(self, value: Value, other: Value | None = None) -> Value | None:
        """The result of some node or template on `value`, or of an elementwise operator on both."""


Axes = Sequence[Sequence[str | int]]
"""Per operand, a label for each axis: a name, "4*name", or a size that the attributes fix."""
STEPS = "seq_length"
"""The label of an axis that a kernel walks step by step. Each step costs a pass, and the operator's
structural inputs are lengths along it."""


def function_body(*inputs: Any, **attrs: Any) -> Bounds:
    """Stands for the kernel of an operator that is evaluated through the function body that ONNX gives it."""
    raise NoKernel("ONNX has no function body for it")


@dataclass(frozen=True)
class Op:
    name: str
    kernel: Callable[..., Bounds | Sequence[Bounds]]
    """Takes the inputs by position (None if omitted) and the attributes by name, and raises `InvalidOperands`
    for illegal ones. It also gets `opset`, or the number of `outputs`, if it has a parameter of that name.
    At every opset it gets the newest form, in which attributes that became inputs are inputs."""
    draw: Callable[[Site], Call]
    """Draws a legal call in the newest form.

    The builder fits it to the opset, and runs it even if the kernel declines it.
    """
    rule: str
    """What the specification says, in one sentence of our own, for reports."""
    hazards: Callable[[Sequence[Any], Attrs], Iterable[str]] | None = None
    """Names of the conditions, met by these inputs, under which the result is undefined."""
    structural: tuple[int, ...] = ()
    """Positions of the inputs that steer the operator, such as axes, which cannot be redrawn freely."""
    axes: Callable[[Attrs], Axes] | None = None
    """Lets sizes and attributes be changed in step across operands. A label may be an attribute's name."""
    batch: Callable[[Attrs], tuple[Mapping[int, int], Sequence[int]]] | Literal["elementwise"] | None = None
    """Lets one kernel call judge many feeds: the batch axis of each input with one, and of each output."""
    shapes: Callable[[Sequence[Shape], Attrs], Sequence[Shape]] | None = None
    """The outputs' shapes from those of the given inputs, where all have the first input's dtype. It lets a
    lone node be declared without running its kernel."""
    tied: tuple[tuple[str, ...], ...] = ()
    """Groups of axis labels whose sizes must be equal unless some optional operand is given."""
    simpler: Callable[[Attrs], Iterator[Attrs]] | None = None
    """Yields simpler sets of attributes that dropping a single attribute cannot reach."""
    traits: Callable[[Attrs], Iterable[str]] | None = None
    """Names what is notable about the attributes, for an operator that `plain_traits` describes badly."""
    since: int = OLDEST_OPSET
    """The oldest opset whose definition the kernel implements."""
    dynamic: bool = False
    """Whether a result's shape depends on the values of the data, so that a model cannot declare it."""
    random: bool = False
    """Whether two runs may differ. The kernel then gives the range of each element."""
    defined_by: str = ""
    """The vendor's text that is the operator's only definition, where no standard has it."""
    schema: OpSchema | None = None
    """Our own schema, for an operator that ONNX does not know."""
    domain: str = ""
    dtypes: tuple[DType, ...] = ()
    operands: tuple[str, ...] = ()
    """Data dtypes and input names (optional ones end in "?") of an operator that has no ONNX schema."""

    @property
    def standard(self) -> bool:
        """Whether it is a standard ONNX operator.

        onnxruntime has put some of its own operators in the default domain.
        """
        return not (self.domain or self.defined_by)

    @property
    def key(self) -> str:
        return operator_key(self.domain, self.name)


def plain_traits(attrs: Attrs, defaults: Mapping[str, Any]) -> Iterator[str]:
    """Name the attributes that differ from their defaults.

    Strings and flags are named with their value, and quantities without.
    """
    for name, value in attrs.items():
        if not isinstance(value, str | int | float):
            yield name
        elif value != defaults.get(name):
            flag = (
                isinstance(value, int) and value in (0, 1) and defaults.get(name) in (0, 1) and name != "axis"
            )
            yield f"{name}={value}" if flag or isinstance(value, str) else name
