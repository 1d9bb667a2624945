"""onnxfuzz and Polygraphy on the same questions about MiniLM and ResNet-18.

Polygraphy marks every tensor as an output and stops at the first that fails. Its threshold on the
signal-to-noise ratio is the same measure as the tolerance of `diff`: 40 dB is an error of 1%.
"""

import math
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import click
import numpy as np
import onnx
from diff_edits import edits, rename
from diff_models import Subject, answer, cost, diff, quantised, subject
from half_precision import overflowing_minilm
from measuring import Done, measure, onnxfuzz
from skewed import with_error

_POLYGRAPHY = "polygraphy==0.53.6"
_ALL = ("--onnx-outputs", "*")


def install(folder: Path) -> Path:
    """Polygraphy in a virtualenv of its own, with the releases of onnx and onnxruntime that we use."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    same = (f"{name}=={version(name)}" for name in ("onnx", "onnxruntime", "numpy"))
    subprocess.run([folder / "bin/pip", "install", "--quiet", _POLYGRAPHY, *same], check=True)
    return folder / "bin/polygraphy"


class Polygraphy:
    def __init__(self, program: Path, folder: Path) -> None:
        self._program, self._folder = program, folder

    def _run(self, model: Path, inputs: Path, *options: object) -> Done:
        loader = self._folder / "load.py"
        loader.write_text(f"import numpy\ndef load_data():\n    yield dict(numpy.load({str(inputs)!r}))\n")
        common = ("--onnxrt", "--data-loader-script", loader)
        return measure([self._program, "run", model, "--model-type", "onnx", *common, *options])

    def first_not_finite(self, model: Path, inputs: Path) -> str:
        done = self._run(model, inputs, *_ALL, "--validate", "--fail-fast")
        tensors = re.findall(r"Errors detected in output: (\S+)", done.output)
        return f"{_maker(model, tensors[:1])}, exit {done.status}; {cost(done)}"

    def compare(self, one: Subject, second: Path, tolerance: float, marked: tuple[str, ...] = _ALL) -> str:
        """Compare two models in two commands: one saves the first's tensors, and one compares the
        second's.
        """
        saved = self._folder / "outputs.json"
        before = self._run(one.path, one.inputs, *marked, "--save-outputs", saved)
        metric = ("--compare", "snr", "--snr-threshold", -20 * math.log10(tolerance))
        after = self._run(second, one.inputs, *marked, "--load-outputs", saved, *metric, "--fail-fast")
        pairs = re.findall(r"Comparing Output: '(.*?)' .* with '(.*?)' ", after.output)
        both = after._replace(
            seconds=before.seconds + after.seconds,
            cpu_seconds=before.cpu_seconds + after.cpu_seconds,
            mebibytes=max(before.mebibytes, after.mebibytes),
        )
        last = pairs[-1] if after.status and pairs else ()
        return f"{_maker(second, last[:1])}, comparing {last}, exit {after.status}; {cost(both)}"


def _maker(model: Path, tensors: list[str] | tuple[str, ...]) -> str:
    """Name the node that produces a tensor, since Polygraphy names only the tensor."""
    nodes = enumerate(onnx.load(model).graph.node)
    return next((f"{n.op_type} at {index}" for index, n in nodes if {*tensors} & {*n.output}), "no node")


def _print(question: str, ours: str, theirs: str) -> None:
    print(f"{question}\n  onnxfuzz:   {ours}\n  Polygraphy: {theirs}", flush=True)


@click.command()
@click.option(
    "--polygraphy", "program", type=Path, help="An installed Polygraphy. By default one is installed."
)
def main(program: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        other = Polygraphy(program or install(folder / "venv"), folder)
        half = subject("minilm-float16", folder, overflowing_minilm)
        done = onnxfuzz("check", half.path, half.inputs)
        ours = f"{done.output[0]['not_finite']}, exit {done.status}; {cost(done)}"
        _print("The first NaN or infinity in float16", ours, other.first_not_finite(half.path, half.inputs))

        minilm, second = subject("minilm", folder), folder / "second.onnx"
        edit = next(edits(onnx.load(minilm.path), "operator", 0.5, np.random.default_rng(0)))
        for question in (edit.description, "The same edit, and all names are new"):
            onnx.save(edit.model, second)
            done = diff(folder, minilm.path, second, minilm.inputs)
            _print(question, answer(done), other.compare(minilm, second, 0.01))
            rename(edit.model)

        # Polygraphy's command cannot load an ONNX backend, so it gets the graph that the wrong engine runs.
        onnx.save(with_error(onnx.load(minilm.path), "Erf"), second)
        options = ("--baseline", "onnxruntime", "--tolerance", 1e-3)
        done = diff(folder, minilm.path, minilm.inputs, *options, skewed="Erf")
        _print("The engine's Erf is 1% too large", answer(done), other.compare(minilm, second, 1e-3))

        resnet = subject("resnet18", folder)
        done = diff(folder, resnet.path, second := quantised(resnet, folder), resnet.inputs)
        # With every tensor marked, Polygraphy pairs the quantiser's new tensors with unrelated ones.
        theirs = other.compare(resnet, second, 0.01, ("--onnx-outputs-by-type", "Conv", "Add", "Gemm"))
        _print("ResNet-18 against its quantised form", answer(done), theirs)


if __name__ == "__main__":
    main()
