"""What LSTM, GRU and RNN share: directions, layouts, lengths, activations and the walk through time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from onnxfuzz.kernels.activations import Activation, bind
from onnxfuzz.kernels.arithmetic import Terms, clamp
from onnxfuzz.kernels.bounds import Bounds, either, joined, select
from onnxfuzz.kernels.dtypes import INT32, Array
from onnxfuzz.kernels.errors import InvalidOperands, affordable, require
from onnxfuzz.kernels.readings import chosen

BACKWARD = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}

States = tuple[Bounds, ...]
Step = Callable[[int, States], States]
"""Takes a time index and the states before it, the hidden state first, and returns the states after it."""
StepMaker = Callable[[int, Terms], Step]
"""Takes a direction and its Rᵀ, and returns that direction's step."""

_followed: ContextVar[Bounds | None] = ContextVar("followed", default=None)


@contextmanager
def following(Y: Bounds) -> Iterator[None]:
    """Inside the block, each step starts from the hidden state that an engine gave in `Y`.

    Bounds that are carried through a layer of real size span all of [-1, 1] within 50 steps. Restarted like
    this they stay as tight as those of one step. Only the cell state, which `Y` lacks, is carried.
    """
    token = _followed.set(Y)
    try:
        yield
    finally:
        _followed.reset(token)


@dataclass
class Layer:
    """The checked operands of a recurrent operator, with time first whatever the layout."""

    X: Bounds
    W: Bounds
    R: Bounds
    B: Bounds | None
    lengths: Array | None
    initial: list[Bounds | None]
    hidden: int
    backward: tuple[bool, ...]
    layout: int
    clip: float | None
    activations: list[Activation]

    def functions(self, direction: int) -> list[Activation]:
        count = len(self.activations) // len(self.backward)
        return self.activations[direction * count : (direction + 1) * count]

    def clipped(self, x: Bounds) -> Bounds:
        if self.clip is None:
            return x
        # The attribute is a float32, which an engine may round to the dtype of the data.
        exact, stored = clamp(x, -self.clip, self.clip), float(x.dtype.type(self.clip))
        return exact if stored == self.clip else either(exact, clamp(x, -stored, stored))

    def biases(self, direction: int) -> tuple[Terms, ...]:
        """Wb and Rb, or nothing."""
        if self.B is None:
            return ()
        both, half = Terms.of(self.B[direction]), self.B.shape[1] // 2
        return both.at(slice(half)), both.at(slice(half, None))

    def inputs(self, direction: int, *biases: Terms) -> Terms:
        """X·Wᵀ + the biases, for every time step."""
        terms = Terms.of(self.X).times(Terms.of(self.W[direction].moved(np.transpose)))
        for bias in biases:
            terms = terms.plus(bias)
        return terms

    def run(self, step_for: StepMaker) -> tuple[Bounds, ...]:
        """Y, then the final states."""
        walks = [self._walk(d, self._step(d, step_for)) for d in range(len(self.backward))]
        Y, *states = (joined(np.array, list(parts)) for parts in zip(*walks, strict=True))
        if self.layout == 0:
            return Y.moved(_swapped), *states
        return Y.moved(lambda y: y.transpose(2, 1, 0, 3)), *(state.moved(_swapped) for state in states)

    def _step(self, direction: int, step_for: StepMaker) -> Step:
        """One direction's step. A sequence's first step may skip the product of R and an omitted state."""
        R = self.R[direction].moved(np.transpose)
        usual = step_for(direction, Terms.of(R))
        if self.initial[0] is not None or np.isfinite(R.lo).all() or not chosen("absent-state-skipped"):
            return usual
        without_r = step_for(direction, Terms.of(R.moved(np.zeros_like)))
        steps, batch, _ = self.X.shape
        lengths = np.full(batch, steps) if self.lengths is None else self.lengths
        starts = (lengths - 1 if self.backward[direction] else np.zeros(batch, int))[:, None]

        def step(t: int, states: States) -> States:
            pairs = zip(without_r(t, states), usual(t, states), strict=True)
            return tuple(select(starts == t, first, later) for first, later in pairs)

        return step

    def _followed(self, direction: int) -> Bounds | None:
        Y, (steps, batch, _) = _followed.get(), self.X.shape
        if Y is None or Y.ndim != 4 or Y.dtype != self.X.dtype:
            return None
        Y = Y.moved(lambda y: y.transpose(1, 2, 0, 3)) if self.layout else Y
        return Y[:, direction] if Y.shape == (steps, len(self.backward), batch, self.hidden) else None

    def _walk(self, direction: int, step: Step) -> States:
        steps, batch, _ = self.X.shape
        blank = np.zeros((batch, self.hidden), self.X.lo.dtype)
        zeros = Bounds(blank, blank, self.X.dtype, True)
        states = tuple(zeros if given is None else given[direction] for given in self.initial)
        outputs, H, followed = [zeros] * steps, states[0], self._followed(direction)
        shortest = steps if self.lengths is None else int(self.lengths.min(initial=steps))
        for t in reversed(range(steps)) if self.backward[direction] else range(steps):
            after = step(t, (H, *states[1:]))
            taken = after[0] if followed is None else followed[t]
            if t < shortest or self.lengths is None:
                states, outputs[t], H = after, after[0], taken
            else:
                # A row past its length keeps its state, so the reverse walk covers just the valid prefix.
                active = (t < self.lengths)[:, None]
                states = tuple(select(active, new, old) for new, old in zip(after, states, strict=True))
                outputs[t] = select(active, after[0], zeros)
                H = states[0] if followed is None else select(active, taken, H)
        if not shortest:
            empty = np.ones(batch, bool) if self.lengths is None else self.lengths == 0
            if not chosen("empty-keeps-state"):
                states = tuple(select(empty[:, None], zeros, state) for state in states)
        return joined(np.array, outputs) if steps else zeros.moved(lambda z: z[None][:0]), *states


def layer(
    gates: int,
    usual: tuple[str, ...],
    X: Bounds,
    W: Bounds,
    R: Bounds,
    B: Bounds | None,
    sequence_lens: Bounds | None,
    initial: dict[str, Bounds | None],
    *,
    activations: Sequence[str] | None = None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> Layer:
    """Check what the three operators have in common. `usual` are one direction's default activations."""
    require(direction in BACKWARD, f"direction must be forward, reverse or bidirectional, not {direction!r}")
    require(layout in (0, 1), f"layout must be 0 or 1, not {layout}")
    require(X.ndim == 3 and R.ndim == 3 and X.is_float, "X and R must be float tensors of rank 3")
    require(clip is None or clip >= 0, f"clip must not be negative, and is {clip}")
    directions = len(BACKWARD[direction])
    hidden = R.shape[2] if hidden_size is None else hidden_size
    if layout:
        X = X.moved(_swapped)
    steps, batch, width = X.shape
    expect(W, "W", (directions, gates * hidden, width), X)
    expect(R, "R", (directions, gates * hidden, hidden), X)
    expect(B, "B", (directions, 2 * gates * hidden), X)
    affordable((steps, batch, gates * hidden))
    for name, state in initial.items():
        expect(state, name, (batch, directions, hidden) if layout else (directions, batch, hidden), X)
    lengths = None
    if sequence_lens is not None:
        require(sequence_lens.dtype == INT32, "sequence_lens must be int32")
        require(sequence_lens.shape == (batch,), f"sequence_lens must have shape ({batch},)")
        lengths = sequence_lens.known()
        require(((lengths >= 0) & (lengths <= steps)).all(), f"sequence_lens must lie between 0 and {steps}")
    names = usual * directions if activations is None else activations
    require(len(names) == len(usual) * directions, f"{len(usual) * directions} activations are needed")
    states = [state.moved(_swapped) if layout and state else state for state in initial.values()]
    functions = bind(names, activation_alpha, activation_beta)
    return Layer(X, W, R, B, lengths, states, hidden, BACKWARD[direction], layout, clip, functions)


def expect(operand: Bounds | None, name: str, shape: tuple[int, ...], like: Bounds) -> None:
    if operand is not None and (operand.shape != shape or operand.dtype != like.dtype):
        raise InvalidOperands(
            f"{name} must have shape {shape} and the dtype of X, and has shape {operand.shape}"
        )


def _swapped(values: Array) -> Array:
    return values.swapaxes(0, 1)
