"""Faults in onnxruntime's sessions, each of which shows only when a session is used in one way.

A test copies this file to `sitecustomize.py` on PYTHONPATH, so that workers and reproducers both have them.
"""

import time

import numpy as np
import onnx
from onnxruntime.capi import _pybind_state as core


class FaultySession(core.InferenceSession):
    def __init__(self, options, model, is_file, *arguments):
        model = _misread(model) if is_file else model
        super().__init__(options, model, isinstance(model, str), *arguments)
        self.scratch, self.results = {}, None

    def initialize_session(self, providers, settings, disabled):
        self.skew = "ConstantFolding" in disabled
        super().initialize_session(providers, settings, disabled)

    def run(self, names, feeds, *arguments):
        # All threads share one copy of the feeds, which is made without a look at their strides.
        self.scratch.update({name: x.ravel("K").reshape(x.shape).copy() for name, x in feeds.items()})
        time.sleep(0.001)
        outputs = super().run(names, dict(self.scratch), *arguments)
        # An input buffer that comes again is answered in the output buffers of its last run.
        owners = [x for x in feeds.values() if x.flags.owndata]
        if owners and self.results and self.results[0] is owners[0]:
            for kept, output in zip(self.results[1], outputs, strict=True):
                np.copyto(kept, output)
        self.results = (owners[0], outputs) if owners else None
        return [y + 1 for y in outputs] if self.skew else outputs

    def run_with_iobinding(self, binding, *arguments):
        super().run_with_iobinding(binding, *arguments)
        for value in binding.get_outputs():
            value.update_inplace(value.numpy() + 1)


def _misread(path):
    """Sub becomes Add if a weight is an input or external, or if the model was saved as ONNX."""
    if path.endswith(".ort"):
        raise RuntimeError("the flatbuffer is damaged")
    model = onnx.load(path, load_external_data=False)
    inputs = {port.name for port in model.graph.input}
    if "saved" not in path and not any(x.name in inputs or x.external_data for x in model.graph.initializer):
        return path
    model = onnx.load(path)
    for node in model.graph.node:
        node.op_type = "Add" if node.op_type == "Sub" else node.op_type
    return model.SerializeToString()


core.InferenceSession = FaultySession
