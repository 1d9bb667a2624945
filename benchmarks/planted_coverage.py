"""The lines of the clean C kernels that a corpus reaches, as gcov counts them.

onnxfuzz run div lstm --engine native --corpus DIR
python benchmarks/planted_coverage.py DIR
"""

import argparse
import ctypes
import json
import subprocess
import tempfile
from _ctypes import dlclose
from pathlib import Path

import numpy as np

from onnxfuzz.case import codec
from onnxfuzz.errors import BadInput
from onnxfuzz.native import build
from onnxfuzz.native.calls import NoSuchCall, plan


def replay(library: ctypes.CDLL, path: Path) -> bool:
    try:
        case = codec.decode(path.read_bytes())
        values = {name: np.array(value, order="C") for name, value in case.tensors().items()}
        given = {name: (value.dtype, value.shape) for name, value in values.items()}
        calls, specs = plan(case.graph.nodes, given, case.graph.constants)
    except (BadInput, NoSuchCall, ValueError):
        return False
    for call in calls:
        values.update({name: np.zeros(specs[name][1], specs[name][0]) for name in call.outputs if name})
        tensors = [
            ctypes.c_void_p(values[name].ctypes.data) if name else None
            for name in (*call.inputs, *call.outputs)
        ]
        if library[call.symbol](ctypes.byref(call.params), *tensors):
            break
    return True


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    files = [path for path in parser.parse_args().corpus.rglob("*") if path.is_file()]
    with tempfile.TemporaryDirectory() as folder:
        sources = list(map(str, build.OWN_SOURCES))
        subprocess.run(
            ["gcc", "--coverage", "-fPIC", "-shared", *sources, "-lm", "-o", "kernels.so"],
            cwd=folder,
            check=True,
        )
        library = ctypes.CDLL(f"{folder}/kernels.so")
        print(f"{sum(replay(library, path) for path in files)} cases")
        dlclose(library._handle)  # This writes the counts.
        for counts in sorted(Path(folder).glob("*.gcda")):
            report = subprocess.check_output(["gcov", "--json-format", "--stdout", counts], cwd=folder)
            for file in json.loads(report)["files"]:
                lines = {line["line_number"] for line in file["lines"]}
                missed = lines - {line["line_number"] for line in file["lines"] if line["count"]}
                share = 1 - len(missed) / len(lines)
                print(
                    f"{Path(file['file']).name}: {share:.1%} of {len(lines)} lines; missed {sorted(missed)}"
                )


if __name__ == "__main__":
    main()
