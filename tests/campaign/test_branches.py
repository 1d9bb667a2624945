import subprocess
import sys

from support.paths import SUPPORT

SCRIPT = """
import sys
from support.examples import example
from onnxfuzz.campaign.branches import instrument_kernels
from onnxfuzz.ops.registry import OPS

before = OPS["Less"].kernel.__code__
instrument_kernels(["Less"])
assert OPS["Less"].kernel.__code__ != before
result = example([("Less", ("a", "b"), ("y",))], {"a": [1.0, 2.0], "b": [2.0, 1.0]}).expected.outputs[0].lo
plain = result.copy()
assert sys.getrefcount(result) == sys.getrefcount(plain)
"""


def test_an_instrumented_kernel_does_not_leak_the_arrays_that_it_compares():
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=SUPPORT.parent, check=True)
