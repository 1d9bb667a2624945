"""LSTM, GRU and RNN, in the specification's own equations. `sequence.layer` takes the shared attributes."""

from collections.abc import Callable
from functools import partial
from types import EllipsisType
from typing import Any

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, add, mul, sub
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.errors import require
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.kernels.sequence import Carry, States, Step, expect, layer

USUAL_ACTIVATIONS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
_Columns = tuple[Any, slice]


def lstm(
    X: Bounds,
    W: Bounds,
    R: Bounds,
    B: Bounds | None = None,
    sequence_lens: Bounds | None = None,
    initial_h: Bounds | None = None,
    initial_c: Bounds | None = None,
    P: Bounds | None = None,
    *,
    input_forget: int = 0,
    **attrs: Any,
) -> tuple[Bounds, ...]:
    """Y, Y_h and Y_c.

    it = f(Xt·Wiᵀ + Ht-1·Riᵀ + Pi ⊙ Ct-1 + Wbi + Rbi)
    ft = f(Xt·Wfᵀ + Ht-1·Rfᵀ + Pf ⊙ Ct-1 + Wbf + Rbf)
    ct = g(Xt·Wcᵀ + Ht-1·Rcᵀ + Wbc + Rbc)
    Ct = ft ⊙ Ct-1 + it ⊙ ct
    ot = f(Xt·Woᵀ + Ht-1·Roᵀ + Po ⊙ Ct + Wbo + Rbo)
    Ht = ot ⊙ h(Ct)
    """
    initial = {"initial_h": initial_h, "initial_c": initial_c}
    net = layer(GATES["LSTM"], USUAL_ACTIVATIONS["LSTM"], X, W, R, B, sequence_lens, initial, **attrs)
    expect(P, "P", (len(net.backward), 3 * net.hidden), X)
    require(input_forget in (0, 1), f"input_forget must be 0 or 1, not {input_forget}")
    gate_i, gate_o, gate_f, gate_c = _columns(net.hidden, 4)
    one = Bounds.scalar(1, X.dtype)
    clips_cell = net.clip is not None and chosen("clip-cell")
    unbounded = "activations" in attrs or (initial_c is not None and not np.isfinite(initial_c.lo).all())
    if P is None and unbounded and chosen("absent-peepholes-zero"):
        P = Bounds.exactly(np.zeros((len(net.backward), 3 * net.hidden), X.dtype))
    from_forget = bool(input_forget) and chosen("coupled-from-forget")

    def input_and_forget(gate: Callable[[_Columns], Bounds]) -> tuple[Bounds, Bounds]:
        it = sub(one, gate(gate_f)) if from_forget else gate(gate_i)
        return it, sub(one, it) if input_forget else gate(gate_f)

    def step_for(direction: int, recurrence: Terms) -> Step:
        f, g, h = net.functions(direction)
        inputs = net.inputs(direction, *net.biases(direction))
        R = recurrence.counted()

        def step(t: int | slice, H: Bounds, carry: Carry) -> States:
            sums = inputs.at(t).plus(Terms.of(H).times(R)).total()
            ct = g(net.clipped(sums[gate_c]))
            if P is None:
                # Without peepholes the three gates do not depend on the cell, so one call computes them all.
                gates = f(net.clipped(sums[..., : 3 * net.hidden]))
                it, ft = input_and_forget(gates.__getitem__)
                added = mul(it, ct)
                Ct = carry(lambda at, C: add(mul(ft[at], C), added[at]))
                ot = gates[gate_o]
            else:

                def gate(own: Bounds, cell: Bounds, columns: _Columns) -> Bounds:
                    return f(net.clipped(add(own[columns], mul(P[direction][columns], cell))))

                def cell(at: int | EllipsisType, C: Bounds) -> Bounds:
                    it, ft = input_and_forget(partial(gate, sums[at], C))
                    return add(mul(ft, C), mul(it, ct[at]))

                Ct = carry(cell)
                ot = gate(sums, Ct, gate_o)
            Ht = mul(ot, h(net.clipped(Ct) if clips_cell else Ct))
            return Ht, Ct

        return step

    return net.run(step_for)


def gru(
    X: Bounds,
    W: Bounds,
    R: Bounds,
    B: Bounds | None = None,
    sequence_lens: Bounds | None = None,
    initial_h: Bounds | None = None,
    *,
    linear_before_reset: int = 0,
    **attrs: Any,
) -> tuple[Bounds, ...]:
    """Y and Y_h.

    zt = f(Xt·Wzᵀ + Ht-1·Rzᵀ + Wbz + Rbz)
    rt = f(Xt·Wrᵀ + Ht-1·Rrᵀ + Wbr + Rbr)
    ht = g(Xt·Whᵀ + (rt ⊙ Ht-1)·Rhᵀ + Rbh + Wbh)      when linear_before_reset = 0
    ht = g(Xt·Whᵀ + rt ⊙ (Ht-1·Rhᵀ + Rbh) + Wbh)      otherwise
    Ht = (1 - zt) ⊙ ht + zt ⊙ Ht-1
    """
    initial = {"initial_h": initial_h}
    net = layer(GATES["GRU"], USUAL_ACTIVATIONS["GRU"], X, W, R, B, sequence_lens, initial, **attrs)
    gate_z, gate_r, gate_h = _columns(net.hidden, 3)
    gates_zr = (..., slice(2 * net.hidden))
    one = Bounds.scalar(1, X.dtype)

    def step_for(direction: int, recurrence: Terms) -> Step:
        f, g = net.functions(direction)
        biases = net.biases(direction)
        inputs = net.inputs(direction, *biases[:1])

        def recurrent(columns: _Columns) -> Callable[[Bounds], Terms]:
            """H·Rᵀ + Rb."""
            R = recurrence.at(columns).counted()
            if not biases:
                return lambda H: Terms.of(H).times(R)
            return lambda H: Terms.of(H).times(R).plus(biases[1].at(columns))

        recurrent_zr, recurrent_h = recurrent(gates_zr), recurrent(gate_h)

        def step(t: int | slice, H: Bounds, carry: Carry) -> States:
            now = inputs.at(t)
            gates = f(net.clipped(now.at(gates_zr).plus(recurrent_zr(H)).total()))
            zt, rt = gates[gate_z], gates[gate_r]
            if linear_before_reset:
                reset = Terms.of(mul(rt, recurrent_h(H).total()))
            else:
                reset = recurrent_h(mul(rt, H))
            ht = g(net.clipped(now.at(gate_h).plus(reset).total()))
            return (add(mul(sub(one, zt), ht), mul(zt, H)),)

        return step

    return net.run(step_for)


def rnn(
    X: Bounds,
    W: Bounds,
    R: Bounds,
    B: Bounds | None = None,
    sequence_lens: Bounds | None = None,
    initial_h: Bounds | None = None,
    **attrs: Any,
) -> tuple[Bounds, ...]:
    """Y and Y_h.

    Ht = f(Xt·Wiᵀ + Ht-1·Riᵀ + Wbi + Rbi)
    """
    if len(attrs.get("activations", ())) == 2 and attrs.get("direction") != "bidirectional":
        # The schema's own default lists two activations, whatever the direction.
        attrs["activations"] = attrs["activations"][:1]
    initial = {"initial_h": initial_h}
    net = layer(GATES["RNN"], USUAL_ACTIVATIONS["RNN"], X, W, R, B, sequence_lens, initial, **attrs)

    def step_for(direction: int, recurrence: Terms) -> Step:
        (f,) = net.functions(direction)
        inputs = net.inputs(direction, *net.biases(direction))
        R = recurrence.counted()
        return lambda t, H, carry: (f(net.clipped(inputs.at(t).plus(Terms.of(H).times(R)).total())),)

    return net.run(step_for)


def _columns(hidden: int, count: int) -> list[_Columns]:
    return [(..., slice(gate * hidden, (gate + 1) * hidden)) for gate in range(count)]
