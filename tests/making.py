"""Small cases, and the command line as a user runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from onnxfuzz.case.model import Node, Options
from onnxfuzz.generate.editor import Editor

ROOT = Path(__file__).parent.parent
REGRESSIONS = ROOT / "corpus" / "regressions"


def example(nodes, tensors, constants=(), outputs=None, opset=17, **options):
    editor = Editor(opset, Options(**options))
    editor.nodes = [node if isinstance(node, Node) else Node(*node, *[{}][len(node) - 3 :]) for node in nodes]
    editor.tensors = {name: np.asarray(values) for name, values in tensors.items()}
    editor.fed = set(tensors) - set(constants)
    editor.outputs = list(outputs or filter(None, editor.nodes[-1].outputs))
    return editor.seal()


def div(a, b, dtype, **more):
    return example([("Div", ("a", "b"), ("c",))], {"a": np.array(a, dtype), "b": np.array(b, dtype)}, **more)


def lstm_tensors(seed=0, steps=3, batch=2, width=3, hidden=4, directions=1, dtype=np.float32):
    rng = np.random.default_rng(seed)
    shapes = {
        "X": (steps, batch, width),
        "W": (directions, 4 * hidden, width),
        "R": (directions, 4 * hidden, hidden),
        "B": (directions, 8 * hidden),
        "initial_h": (directions, batch, hidden),
        "initial_c": (directions, batch, hidden),
        "P": (directions, 3 * hidden),
    }
    return {name: (rng.standard_normal(shape) / 2).astype(dtype) for name, shape in shapes.items()}


def lstm(tensors, **attrs):
    names = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
    inputs = tuple(name if name in tensors else "" for name in names)
    attrs = {"hidden_size": tensors["R"].shape[2], **attrs}
    return example([("LSTM", inputs, ("Y", "Y_h", "Y_c"), attrs)], tensors)


def environment():
    """With the tests' backends importable."""
    return {**os.environ, "PYTHONPATH": str(ROOT / "tests")}


def onnxfuzz(*arguments, cwd):
    command = [sys.executable, "-m", "onnxfuzz", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True, check=False)


def run(*arguments, cwd):
    """The exit code and the JSON of `onnxfuzz run`."""
    done = onnxfuzz("run", *arguments, "--json", cwd=cwd)
    assert "onnxfuzz itself" not in done.stderr
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)
