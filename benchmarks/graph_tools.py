"""`check --engine rewrite:...` on onnxslim's result for a real model, as it is and with one wrong edit.

It needs `pip install onnxslim`. The engine calls `slim` below in its worker.
"""

import tempfile
from importlib import import_module
from pathlib import Path

import click
import numpy as np
import onnx
from onnx import numpy_helper

EDITS = ("weight", "attribute", "operator")


def slim(model: onnx.ModelProto, edit: str = "", record: str = "") -> onnx.ModelProto:
    """onnxslim's result, with one edit halfway through. The edited node's name goes to the file `record`."""
    result: onnx.ModelProto = import_module("onnxslim").slim(model)
    weights = {weight.name: weight for weight in result.graph.initializer}
    nodes = result.graph.node[len(result.graph.node) // 2 :]
    if edit == "weight":
        node = next(n for n in nodes if n.op_type in ("MatMul", "Gemm", "Conv") and n.input[1] in weights)
        weight = weights[node.input[1]]
        weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) * 1.01, weight.name))
    elif edit == "attribute":
        node = next(n for n in nodes if n.op_type == "Softmax")
        node.ClearField("attribute")
        node.attribute.append(onnx.helper.make_attribute("axis", 2))
    elif edit == "operator":
        node = next(n for n in nodes if n.op_type == "Erf")
        node.op_type = "Tanh"
    if edit:
        Path(record).write_text(node.name)
    return result


@click.command()
@click.argument("edits", nargs=-1, type=click.Choice(EDITS))
def main(edits: tuple[str, ...]) -> None:
    from measuring import onnxfuzz
    from public_models import MODELS

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        path, feeds = MODELS["minilm"](folder)
        np.savez(inputs := folder / "inputs.npz", allow_pickle=False, **feeds)
        for edit in edits or ("", *EDITS):
            record = folder / "edited"
            engine = f"rewrite:graph_tools:slim({edit!r}, {str(record)!r})"
            done = onnxfuzz("check", path, inputs, "--engine", engine)
            (row,), cost = done.output, f"{done.cpu_seconds:.0f} s of CPU, {done.mebibytes} MiB"
            print(f"{edit or 'no edit'}: {row['verdict']}, judged {row['judged']:.3f}, {cost}")
            if edit:
                edited = record.read_text()
                named = (row["node"] or {}).get("name") == edited
                print(f"  {edited} is {'named' if named else 'NOT named'}: {row['detail'][:250]}")


if __name__ == "__main__":
    main()
