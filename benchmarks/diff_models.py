"""`diff` on MiniLM and ResNet-18: whether it names the right node and blames the right side, at what cost."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import onnx
from diff_edits import KINDS, Edit, edits, rename
from measuring import Done, onnxfuzz
from public_models import MODELS, Feeds
from real_models import chain
from skewed import onnxruntime  # type: ignore[attr-defined]  # It is imported there without telemetry.

_EDITS_PER_MODEL = 10
_VISIBLE = 0.02
"""An edit counts if it moves an output by this share of its norm, which is twice the default tolerance."""
_PLANTED = {"minilm": ("Erf", "Softmax", "MatMul"), "resnet18": ("Conv", "Add")}


class Subject(NamedTuple):
    name: str
    path: Path
    inputs: Path

    @property
    def feeds(self) -> Feeds:
        return dict(np.load(self.inputs))


def subject(name: str, folder: Path, build: Callable[[Path], tuple[Path, Feeds]] | None = None) -> Subject:
    path, feeds = (build or MODELS[name])(folder)
    np.savez(inputs := folder / f"{name}-inputs.npz", allow_pickle=False, **feeds)
    return Subject(name, path, inputs)


def _run(model: onnx.ModelProto, feeds: Feeds) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


def visible_edits(one: Subject, seed: int) -> Iterator[Edit]:
    """Yield one edit for each tenth of the graph.

    A plain onnxruntime run shows which edits have an effect.
    """
    model, feeds, rng = onnx.load(one.path), one.feeds, np.random.default_rng(seed)
    before, taken = _run(model, feeds), set()
    for number in range(_EDITS_PER_MODEL):
        start = (number + rng.random()) / _EDITS_PER_MODEL
        for edit in edits(model, KINDS[(number + seed) % len(KINDS)], start, rng):
            if edit.description in taken:
                continue
            try:
                after = _run(edit.model, feeds)
            except Exception:  # The edit has broken a shape, and onnxruntime's errors share no base class.
                continue
            moved = np.linalg.norm(after - before) if after.shape == before.shape else np.inf
            if not moved <= _VISIBLE * np.linalg.norm(before):
                taken.add(edit.description)
                yield edit
                break


def quantised(one: Subject, folder: Path) -> Path:
    """What `quantize_static` gives with its default options, calibrated on the benchmark's input."""
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    batches = iter([one.feeds])

    class Reader(CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Feeds | None:
            return next(batches, None)

    quantize_static(one.path, path := folder / f"{one.name}-quantised.onnx", Reader())
    return path


def diff(folder: Path, *arguments: object, skewed: str = "") -> Done:
    return onnxfuzz("diff", *arguments, "--reports", folder / "reports", skewed=skewed)


def cost(done: Done) -> str:
    return f"{done.seconds:.1f} s ({done.cpu_seconds:.1f} of CPU), {done.mebibytes} MiB"


def answer(done: Done) -> str:
    found, node = done.output, done.output["node"]
    place = f"{node['op']} at {node['index']}" if node else "no node"
    return f"differs {found['differs']}, {place}, blame {found['blame']}, exit {done.status}; {cost(done)}"


def _report(question: str, done: Done, right: bool) -> bool:
    print(f"  {'right' if right else 'WRONG'}  {question} -> {answer(done)}", flush=True)
    return right


def _edits(one: Subject, folder: Path, seed: int) -> None:
    results = []
    for number, edit in enumerate(visible_edits(one, seed)):
        if renamed := number % 2:
            rename(edit.model)
        onnx.save(edit.model, path := folder / "edited.onnx")
        done = diff(folder, one.path, path, one.inputs)
        found = (done.status, (done.output["node"] or {}).get("index"), done.output["blame"])
        question = edit.description + ", and all names are new" * renamed
        results.append(_report(question, done, found == (1, edit.position, "model")))
    print(f"  {sum(results)} of {len(results)} edits are named and blamed on the model")


def _blames_engine(done: Done, op: str) -> bool:
    return (done.output["blame"], (done.output["node"] or {}).get("op")) == ("engine", op)


def _engine(one: Subject, folder: Path) -> None:
    done = diff(folder, one.path, one.path, one.inputs)
    _report("against itself", done, done.status == 0 and done.output["blame"] is None)
    for op in _PLANTED[one.name]:
        # An error of 1% in one operator need not move the outputs by the default tolerance of 1%.
        done = diff(folder, one.path, one.inputs, "--baseline", "onnxruntime", "--tolerance", 1e-3, skewed=op)
        _report(f"the engine's {op} is 1% too large", done, _blames_engine(done, op))


def _quantised(one: Subject, folder: Path) -> None:
    path = quantised(one, folder)
    done = diff(folder, one.path, path, one.inputs)
    _report("against its quantised form", done, done.output["blame"] == "model")
    done = diff(folder, one.path, path, one.inputs, skewed="DequantizeLinear")
    _report("the same, and DequantizeLinear is 1% too large", done, _blames_engine(done, "DequantizeLinear"))


@click.command()
@click.option("--model", "names", multiple=True, type=click.Choice([*_PLANTED]), default=[*_PLANTED])
@click.option("--part", "parts", multiple=True, type=click.Choice(["edits", "engine", "quantised", "chain"]))
@click.option("--seed", default=0)
def main(names: tuple[str, ...], parts: tuple[str, ...], seed: int) -> None:
    parts = parts or ("edits", "engine", "quantised", "chain")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for one in (subject(name, folder) for name in names):
            print(one.name)
            if "edits" in parts:
                _edits(one, folder, seed)
            if "engine" in parts:
                _engine(one, folder)
            if "quantised" in parts and one.name == "resnet18":
                _quantised(one, folder)
        if "chain" in parts:
            paths = (chain(folder, length) for length in (20, 200))
            short, long = (diff(folder, path, path).mebibytes for path in paths)
            print(f"chain: 20 nodes take {short} MiB, and 200 take {long / short:.2f} times that")


if __name__ == "__main__":
    main()
