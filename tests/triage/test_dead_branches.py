"""A loader that checks the branch that does not run has one bug, whichever operator that branch holds."""

import numpy as np
import pytest

from onnxfuzz.case.model import Graph, Node, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.index import Known, belongs
from onnxfuzz.triage.probe import Probe
from support.examples import example
from support.investigation import investigate

IDENTITY = ("Identity", ("x",), {})


def branching(live, dead):
    def graph(op, inputs, attrs):
        port = Port("inner", np.dtype(np.float32), None)
        return Graph((Node(op, inputs, (port.name,), attrs),), (), {}, (port,), 17)

    tensors = {"c": True, "x": np.ones((1, 2, 2, 3), np.float32), "w": np.ones(5, np.float32), "s": [7]}
    return example(
        [("If", ("c",), ("y",), {"then_branch": graph(*live), "else_branch": graph(*dead)})], tensors
    )


def test_the_operator_of_the_dead_branch_does_not_matter_but_an_error_of_the_live_one_does():
    """onnxruntime up to 1.32.0 infers the shapes of both branches, and fails on this Einsum."""
    product, addition = (("MatMul", ("x", "w"), {}), ("Add", ("x", "w"), {}))
    with Engine("onnxruntime") as engine:
        if tuple(map(int, engine.version.split(".")[:2])) > (1, 32):
            pytest.skip("a later release may have fixed these bugs")
        (evidence,) = investigate(engine, branching(IDENTITY, product).case, seconds=60)
        finding = evidence.finding

        def is_known(other):
            failure = Experiment(Probe(engine, other.case), other)
            assert failure.fails
            return belongs(failure, Known(finding, finding.cause))

        assert is_known(branching(IDENTITY, addition))
        assert not is_known(branching(("Einsum", ("x",), {"equation": "aBcd"}), ("Reshape", ("x", "s"), {})))
