"""Builds the worker's signal handlers. Without a compiler the install goes on, and native coverage is off."""

import hashlib
from pathlib import Path

from setuptools import Extension, setup

SOURCE = "harness/onnxfuzz/native/traps.c"
DIGEST = "v" + hashlib.sha256(Path(SOURCE).read_bytes()).hexdigest()[:16]

traps = Extension(
    "onnxfuzz.native._traps",
    [SOURCE],
    define_macros=[("SOURCE_DIGEST", DIGEST)],
    libraries=["dl"],
    optional=True,
    py_limited_api=True,  # It is loaded with ctypes, so one build serves every interpreter.
)
setup(ext_modules=[traps], options={"bdist_wheel": {"py_limited_api": "cp311"}})
