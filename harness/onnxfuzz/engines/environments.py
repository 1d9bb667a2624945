"""Where a worker runs: its interpreter and its environment variables."""

import os
import sys

from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.engines.outcome import POISON
from onnxfuzz.engines.registry import Spec

_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def interpreter(spec: Spec, adapter: Adapter) -> str:
    return os.path.abspath(os.path.expanduser(spec.python)) if spec.python else sys.executable


def variables(spec: Spec, adapter: Adapter) -> dict[str, str]:
    values = {**os.environ, **dict.fromkeys(_THREAD_POOLS, "1"), "PYTHONUNBUFFERED": "1"}
    # glibc fills what it allocates with the complement of this byte, except from its thread cache.
    values["GLIBC_TUNABLES"] = f"glibc.malloc.perturb={POISON ^ 0xFF}:glibc.malloc.tcache_count=0"
    return values | adapter.environment()
