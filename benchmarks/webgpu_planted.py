"""`check` of MiniLM on the WebGPU provider, as it is and with one node's result 2% too large.

    python benchmarks/webgpu_planted.py [OPERATOR]...

The error is a Mul that is added to each model on its way to the provider, so the judge does not see it.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
from public_models import MODELS

import onnxfuzz
from onnxfuzz.case.model import Graph, Node
from onnxfuzz.engines.onnxruntime import OnnxRuntime
from onnxfuzz.engines.webgpu import ENGINE, WebGpu


def skewed(graph: Graph, result: str) -> Graph:
    nodes: list[Node] = []
    for node in graph.nodes:
        if node.outputs == (result,):
            nodes += [node._replace(outputs=("right",)), Node("Mul", ("right", "skew"), (result,), {})]
        else:
            nodes.append(node)
    constants = {**graph.constants, "skew": np.array(1.02, np.float32)}
    return replace(graph, nodes=tuple(nodes), constants=constants, serialised=None)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, feeds = MODELS["minilm"](Path(folder))
        result = onnxfuzz.check(path, feeds, engine=ENGINE)
        print(f"as it is: {result.verdict}, {result.judged:.1%} judged", flush=True)
        nodes = onnx.load(path).graph.node
        for op in sys.argv[1:] or ("MatMul", "Softmax", "Erf"):
            own = [node for node in nodes if node.op_type == op]
            planted, start = own[len(own) // 2], time.monotonic()

            def for_worker(self: WebGpu, graph: Graph, name: str = planted.output[0]) -> bytes:
                return OnnxRuntime.for_worker(self, skewed(graph, name))

            with patch.object(WebGpu, "for_worker", for_worker):
                result = onnxfuzz.check(path, feeds, engine=ENGINE)
            seconds = time.monotonic() - start
            print(f"{planted.name}: {result.verdict} at {result.node}, in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
