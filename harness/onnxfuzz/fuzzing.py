"""The public entry point of the plain atheris scripts."""

from onnxfuzz.campaign.script import fuzz_main

__all__ = ["fuzz_main"]
