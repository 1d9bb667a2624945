#!/usr/bin/env python3
"""The `lstm` target as a plain atheris script. Takes [-FLAG=VALUE]... [CORPUS_DIR... | CRASH_FILE...]"""

from onnxfuzz.fuzzing import fuzz_main

if __name__ == "__main__":
    fuzz_main("lstm")
