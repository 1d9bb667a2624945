"""What LSTM, GRU and RNN share: directions, layouts, lengths, activations and the walk through time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType

import numpy as np

from onnxfuzz.kernels.activations import Activation, bind
from onnxfuzz.kernels.arithmetic import Terms, clamp
from onnxfuzz.kernels.bounds import Bounds, either, joined, select
from onnxfuzz.kernels.dtypes import INT32, Array
from onnxfuzz.kernels.errors import InvalidOperands, affordable, require
from onnxfuzz.kernels.readings import chosen

BACKWARD = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}

States = tuple[Bounds, ...]
Carry = Callable[[Callable[[int | EllipsisType, Bounds], Bounds]], Bounds]
"""Applies a step's update to the cell state, and returns the new one.

The update takes an index into the step's own arrays, and the old cell state.
"""
Step = Callable[[int | slice, Bounds, Carry], States]
"""Takes a time index and the hidden state before it, and returns the states after it, hidden state first.

With a slice in place of the index, it takes all those steps at once, and each array has time as a first axis.
"""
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
        walks = [self._walk(d, step_for) for d in range(len(self.backward))]
        Y, *states = (joined(np.array, list(parts)) for parts in zip(*walks, strict=True))
        if self.layout == 0:
            return Y.moved(_swapped), *states
        return Y.moved(lambda y: y.transpose(2, 1, 0, 3)), *(state.moved(_swapped) for state in states)

    def _starting(self, direction: int, without_r: Step, usual: Step) -> Step:
        """A sequence's first step may skip the product of R and an omitted state."""
        steps, batch, _ = self.X.shape
        lengths = np.full(batch, steps) if self.lengths is None else self.lengths
        starts = (lengths - 1 if self.backward[direction] else np.zeros(batch, int))[:, None]

        def step(t: int | slice, H: Bounds, carry: Carry) -> States:
            pairs = zip(without_r(t, H, carry), usual(t, H, carry), strict=True)
            return tuple(select(starts == t, first, later) for first, later in pairs)

        return step

    def _followed(self, direction: int) -> Bounds | None:
        Y, (steps, batch, _) = _followed.get(), self.X.shape
        if Y is None or Y.ndim != 4 or Y.dtype != self.X.dtype:
            return None
        Y = Y.moved(lambda y: y.transpose(1, 2, 0, 3)) if self.layout else Y
        return Y[:, direction] if Y.shape == (steps, len(self.backward), batch, self.hidden) else None

    def _walk(self, direction: int, step_for: StepMaker) -> States:
        """One direction's Y and final states."""
        steps, batch, _ = self.X.shape
        blank = np.zeros((batch, self.hidden), self.X.lo.dtype)
        zeros = Bounds(blank, blank, self.X.dtype, True)
        states = tuple(zeros if given is None else given[direction] for given in self.initial)
        R, followed = self.R[direction].moved(np.transpose), self._followed(direction)
        step = step_for(direction, Terms.of(R))
        if self.initial[0] is None and not np.isfinite(R.lo).all() and chosen("absent-state-skipped"):
            step = self._starting(direction, step_for(direction, Terms.of(R.moved(np.zeros_like))), step)
            Y, states = self._in_turn(direction, step, states, followed, zeros)
        elif followed is not None and steps > 1:
            Y, states = self._at_once(direction, step, states, followed, zeros)
        else:
            Y, states = self._in_turn(direction, step, states, followed, zeros)
        if not self._shortest and not chosen("empty-keeps-state"):
            empty = np.ones(batch, bool) if self.lengths is None else self.lengths == 0
            states = tuple(select(empty[:, None], zeros, state) for state in states)
        return Y, *states

    @cached_property
    def _shortest(self) -> int:
        steps = self.X.shape[0]
        return steps if self.lengths is None else int(self.lengths.min(initial=steps))

    def _times(self, direction: int) -> range:
        return range(self.X.shape[0])[:: -1 if self.backward[direction] else 1]

    def _if_active(self, t: int, new: Bounds, old: Bounds) -> Bounds:
        """A row past its length keeps its state, so the reverse walk covers just the valid prefix."""
        if t < self._shortest or self.lengths is None:
            return new
        return select((t < self.lengths)[:, None], new, old)

    def _in_turn(
        self, direction: int, step: Step, states: States, followed: Bounds | None, zeros: Bounds
    ) -> tuple[Bounds, States]:
        outputs, H = [zeros] * self.X.shape[0], states[0]

        def carry(update: Callable[[EllipsisType, Bounds], Bounds]) -> Bounds:
            return update(..., states[1])

        for t in self._times(direction):
            after = step(t, H, carry)
            states = tuple([self._if_active(t, *pair) for pair in zip(after, states, strict=True)])
            outputs[t] = self._if_active(t, after[0], zeros)
            H = states[0] if followed is None else self._if_active(t, followed[t], H)
        return joined(np.array, outputs) if outputs else zeros.moved(lambda z: z[None][:0]), states

    def _at_once(
        self, direction: int, step: Step, initial: States, followed: Bounds, zeros: Bounds
    ) -> tuple[Bounds, States]:
        """Like `_in_turn`, but faster. With each hidden state known, only the cell state needs a loop."""
        (steps, batch, _), backward, first = self.X.shape, self.backward[direction], initial[0][None]
        H = joined(np.concatenate, [followed[1:], first] if backward else [first, followed[:-1]])
        lengths = np.full(batch, steps) if self.lengths is None else self.lengths
        time, ragged = np.arange(steps)[:, None, None], self._shortest < steps
        if backward and ragged:
            H = joined(lambda both: np.where(time + 1 < lengths[:, None], *both), [H, first])

        def carry(update: Callable[[int, Bounds], Bounds]) -> Bounds:
            cells = [C := initial[1]] * steps
            for t in self._times(direction):
                cells[t] = update(t, C)
                C = self._if_active(t, cells[t], C)
            every = joined(np.array, cells)
            return Bounds(every.lo, every.hi, every.dtype, all(cell.finite for cell in cells))

        after = step(slice(None), H, carry)
        last = (0 if backward else lengths - 1, np.arange(batch))
        pairs = zip(after, initial, strict=True)
        states = tuple([select(lengths[:, None] > 0, every[last], old) for every, old in pairs])
        return select(time < lengths[:, None], after[0], zeros) if ragged else after[0], states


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
