"""Small cases and findings for the tests of the store, the reports and their commands."""

import hashlib

import numpy as np
from click.testing import CliRunner

from onnxfuzz.campaign import corpus
from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.case.model import Case, Graph, Node, Options, Port
from onnxfuzz.cli.main import main
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.store import finding_text

HOSTILE = '</script><img src=x onerror="document.title=1">\'"""\n```\n\x1b[2J@team [a](b) | {x} \\'


def binary(op, a, b, names=("a", "b", "y"), options=None):
    shape = np.broadcast_shapes(a.shape, b.shape)
    inputs = (Port(names[0], a.dtype, a.shape), Port(names[1], b.dtype, b.shape))
    graph = Graph((Node(op, names[:2], names[2:], {}),), inputs, {}, (Port(names[2], a.dtype, shape),), 14)
    return Case(graph, (a, b), options or Options())


def division(a=(6, 9), b=(3, 2), dtype="int32", **more):
    return binary("Div", np.array(a, dtype), np.array(b, dtype), **more)


def finding(name="one", **fields):
    defaults = {
        "id": hashlib.sha256(name.encode()).hexdigest()[:12],
        "kind": "mismatch",
        "engine": "onnxruntime",
        "ops": ("Div",),
        "title": f"Div: {name}",
        "symptom": "wrong value",
        "needs": ("dtype int32",),
        "detail": "it is wrong",
    }
    return Finding(**{**defaults, **fields})


def add(store, found, case=None, **how):
    """Store a finding without running anything."""
    case = case or division()

    def write(folder):
        write_folder(case, folder)
        (folder / "finding.json").write_text(finding_text(found, case.options._asdict(), True))

    return store.add(found, write, **how)


def seed_a_zero_divisor(folder):
    """So that a short campaign meets the bug of `div_backend.py` whatever the generator draws."""
    corpus.put(folder / "seeds" / "div", codec.encode(division(b=(0, 1))))


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
