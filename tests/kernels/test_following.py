"""A layer that follows an engine's Y takes all its steps at once, and must agree with taking them in turn."""

import numpy as np
import pytest

from onnxfuzz.kernels import recurrent
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.readings import reading
from onnxfuzz.kernels.sequence import Layer, following
from support.examples import lstm_tensors


@pytest.mark.parametrize("lengths", [None, [5, 0, 2], [1, 4, 4]])
@pytest.mark.parametrize(
    ("op", "more"), [("lstm", ["initial_c"]), ("lstm", ["initial_c", "P"]), ("gru", []), ("rnn", [])]
)
def test_all_steps_at_once_give_the_same_bounds(op, more, lengths, monkeypatch):
    tensors, rows = lstm_tensors(steps=5, batch=3, directions=2), 4 * recurrent.GATES[op.upper()]
    tensors |= {"W": tensors["W"][:, :rows], "R": tensors["R"][:, :rows], "B": tensors["B"][:, : 2 * rows]}
    operands = {name: Bounds.exactly(tensors[name]) for name in ("X", "W", "R", "B", "initial_h", *more)}
    operands["sequence_lens"] = lengths and Bounds.exactly(np.int32(lengths))
    # These are not the right states, so a step that starts from the wrong one gives other bounds.
    Y = Bounds.exactly(np.random.default_rng(1).uniform(-1, 1, (5, 2, 3, 4)).astype(np.float32))

    def bounds():
        with following(Y), reading(frozenset({"empty-keeps-state"})):
            return getattr(recurrent, op)(**operands, direction="bidirectional")

    at_once = bounds()
    monkeypatch.setattr(Layer, "_at_once", Layer._in_turn)
    for one, other in zip(at_once, bounds(), strict=True):
        np.testing.assert_allclose([one.lo, one.hi], [other.lo, other.hi], rtol=0, atol=2e-7)
