"""`check` on real models: how much is judged, at what cost, and whether a planted error names its node."""

import tempfile
from pathlib import Path

import click
import numpy as np
import onnx
import onnxruntime
from half_precision import check_overflow
from measuring import onnxfuzz
from public_models import MODELS
from skewed import float_tensors, typed

_NO_ARITHMETIC = {"Constant", "If"}
"""A constant is no result of the runtime's, and the results of an If are those of its branch."""
_DECODERS = {"whisper-decoder", "smollm-4-bit"}
"""The models that have a KV cache."""


def float_operators(path: Path, feeds: Path) -> list[str]:
    """The operators with a float result. Of an If's branches, those in the one that runs."""
    model = typed(onnx.load(path))
    graphs, ifs = [model.graph], [node for node in model.graph.node if node.op_type == "If"]
    model.graph.output.extend(onnx.ValueInfoProto(name=node.input[0]) for node in ifs)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for node in ifs:
        taken = session.run([node.input[0]], dict(np.load(feeds)))[0].any()
        graphs += [a.g for a in node.attribute if a.name == ("then_branch" if taken else "else_branch")]
    found = {node.op_type for g in graphs for node in g.node if float_tensors(g).keys() & node.output}
    return sorted(found - _NO_ARITHMETIC)


def without_inputs(path: Path, folder: Path) -> Path:
    """Save a copy of the model with no inputs beside it, and with every cache size that can be symbolic."""
    model = onnx.load(path)
    if any(node.op_type == "GroupQueryAttention" for node in model.graph.node):
        names = {1: ["batch"], 2: ["batch", "steps"], 4: ["batch", "heads", "cached", "head_size"]}
        for value in model.graph.input:
            dims = value.type.tensor_type.shape.dim
            for dim, name in zip(dims, names.get(len(dims), ()), strict=True):
                dim.dim_param = name
    (alone := folder / "alone").mkdir(exist_ok=True)
    onnx.save(model, alone / "model.onnx")
    return alone / "model.onnx"


def chain(folder: Path, length: int) -> Path:
    steps = " ".join(f"x{i + 1} = {('Tanh', 'Neg')[i % 2]}(x{i})" for i in range(length))
    ports = f"(float[1,16,224,224] x0) => (float[1,16,224,224] x{length})"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> chain {ports} {{ {steps} }}')
    onnx.save(model, path := folder / f"chain{length}.onnx")
    return path


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*MODELS, "minilm-overflow", "chain"]))
@click.option("--plant/--no-plant", default=True, help="Plant an error in each float operator in turn.")
@click.option("--op", "only", multiple=True, help="Plant errors only in these operators.")
def main(names: tuple[str, ...], plant: bool, only: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in names or [*MODELS, "minilm-overflow", "chain"]:
            if name == "minilm-overflow":
                check_overflow(folder)
                continue
            if name == "chain":
                short, long = (onnxfuzz("check", chain(folder, length)).mebibytes for length in (20, 200))
                print(f"chain: 20 nodes take {short} MiB, and 200 take {long / short:.2f} times that")
                continue
            path, feeds = MODELS[name](folder)
            np.savez(inputs := folder / f"{name}-inputs.npz", allow_pickle=False, **feeds)
            (row,), seconds, cpu_seconds, mebibytes, _ = onnxfuzz("check", path, inputs)
            cost = f"{seconds:.0f} s ({cpu_seconds:.0f} of CPU), {mebibytes} MiB"
            print(f"{name}: {row['verdict']}, judged {row['judged']:.3f}, {cost} {row['detail'][:300]}")
            if name in _DECODERS:
                (row,) = onnxfuzz("check", without_inputs(path, folder)).output
                print(
                    f"  with no inputs given: {row['verdict']}, judged {row['judged']:.3f}",
                    row["detail"][:300],
                )
            if not plant:
                continue
            operators = [op for op in float_operators(path, inputs) if not only or op in only]
            missed = []
            for op in operators:
                (row,) = onnxfuzz("check", path, inputs, skewed=op).output
                if row["verdict"] != "mismatch" or (row["node"] or {}).get("op") != op:
                    missed.append(f"{op} ({row['verdict']}: {row['detail'][:200]})")
            print(
                f"  the error is named in {len(operators) - len(missed)} of {len(operators)} operators",
                *missed,
            )
            if name == "minilm":
                done = onnxfuzz("triage", path, inputs, "--reports", folder / "reports", skewed="Erf")
                nodes = [
                    len(onnx.load(case).graph.node) for case in folder.glob("reports/findings/*/model.onnx")
                ]
                print(f"  triage of Erf: findings of {nodes} nodes in {done.seconds:.0f} s")


if __name__ == "__main__":
    main()
