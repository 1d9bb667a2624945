"""Engines start under Pythons and builds of onnxruntime that lack something."""

import os
import signal
from types import SimpleNamespace

import numpy as np
from onnxruntime.capi import _pybind_state as core

from onnxfuzz.engines import ort_claims
from onnxfuzz.engines.engine import Engine
from support.examples import div

CPU = ["CPUExecutionProvider"]


def test_an_engine_runs_under_a_python_without_memfd_create(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os\nvars(os).pop('memfd_create', None)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delattr(os, "memfd_create", raising=False)
    large = np.full(1 << 18, 6)  # It travels in a file, in both directions.
    with Engine("onnxruntime", coverage=True) as engine:
        outcome = engine.run(div(large, large // 2, np.float32).case)
        assert (outcome.outputs[0] == 2).all()


def test_a_build_that_dies_listing_its_kernels_claims_what_the_schemas_allow():
    without_cuda = SimpleNamespace(
        get_all_operator_schema=core.get_all_operator_schema,
        get_all_opkernel_def=lambda: os.kill(os.getpid(), signal.SIGKILL),
    )
    listed, assumed = ort_claims.kernels(core, CPU), ort_claims.kernels(without_cuda, CPU)
    assert "float32" in listed["Conv"]
    assert "float64" in assumed["Conv"] - listed["Conv"]
    assert listed.keys() <= assumed.keys()
