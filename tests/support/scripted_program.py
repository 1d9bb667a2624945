"""A program for `exec:` in both forms. It returns its inputs, unless its first argument names a misdeed."""

import os
import shutil
import sys
import time
from pathlib import Path

deed, folder = sys.argv[1], sys.argv[-1]
out = sys.stdout.buffer


def misbehave():
    if deed == "hang":
        if os.fork():
            Path(sys.argv[2]).write_text(str(os.getpid()))
            print("entering the loop", file=sys.stderr, flush=True)
        time.sleep(600)
    if deed == "orphan" and not os.fork():  # It keeps the pipe open.
        time.sleep(600)
    if deed in ("segv", "orphan"):
        print("about to read", file=sys.stderr, flush=True)
        os.kill(os.getpid(), 11)
    if deed == "exit":
        sys.exit(3)
    if deed == "garbage":
        out.write(b"debug: \x1b[2J\n")
    if deed == "greedy":
        held = b"x" * (200 << 20)
        time.sleep(len(held))


if folder != "-":
    if b"Div" in Path(folder, "model.onnx").read_bytes():
        print("no Div here")
        sys.exit(77)
    misbehave()
    for path in Path(folder).glob("*/input_*.pb"):
        shutil.copy(path, path.with_name(path.name.replace("input", "output")))
    sys.exit(0)

out.write(b"onnxfuzz 1 0.1 beta\n")
out.flush()
while words := sys.stdin.buffer.readline().split():
    if words[0] == b"load":
        sys.stdin.buffer.read(int(words[1]))
    if words[0] == b"free" and deed == "free":
        os.abort()
    tensors = []
    if words[0] == b"run":
        for _ in range(int(words[1])):
            line = sys.stdin.buffer.readline()
            tensors.append(line + sys.stdin.buffer.read(int(line.split()[1])))
        misbehave()
    out.write(b"ok %d\n" % len(tensors) + b"".join(tensors))
    out.flush()
