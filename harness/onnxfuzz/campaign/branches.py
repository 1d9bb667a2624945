"""Branch coverage of our own kernels, measured by atheris. Their branches mirror the specification's cases.

The interval arithmetic and the generators are not instrumented, because that is slow and says little.
"""

import inspect
from collections import Counter
from collections.abc import Iterable
from types import FunctionType

from onnxfuzz.case.model import Case
from onnxfuzz.native import x86_tools
from onnxfuzz.ops.registry import OPS

_WORTH_IT = 100
"""A kernel is instrumented only after this many models have used it, since that costs as much as several
models.
"""
_instrumented: set[FunctionType] = set()


def instrument_kernels(ops: Iterable[str]) -> None:
    """Instrument the kernels of `ops`.

    Comparisons are not traced, because atheris leaks the result of each one, which for NumPy is an array.
    """
    import atheris

    for kernel in (inspect.unwrap(OPS[name].kernel) for name in ops):
        if isinstance(kernel, FunctionType) and kernel not in _instrumented:
            _instrumented.add(kernel)
            kernel.__code__ = atheris.patch_code(kernel.__code__, trace_dataflow=False)


class Branches:
    """The branches taken so far, in a process that does not run libFuzzer. It stays empty without atheris."""

    def __init__(self) -> None:
        self.measured = x86_tools.installed(x86_tools.ATHERIS)
        self._taken: set[int] = set()
        self._uses: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._taken)

    def count(self, case: Case) -> None:
        """Count the operators of a case, and instrument those that have become frequent."""
        for key in [node.key for node in case.graph.nodes]:
            self._uses[key] += 1
            if self._uses[key] == _WORTH_IT and key in OPS and self.measured:
                import atheris

                # Instrumented code looks this function up by name at each branch.
                atheris._trace_branch = self._taken.add
                instrument_kernels([key])
