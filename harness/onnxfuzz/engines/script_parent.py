"""The parent of the scripts that `scripts.py` runs. It does a script's imports, then forks to run the script.

Its text is given to `python -c`, under any interpreter from Python 3.10 on, and imports nothing of onnxfuzz.
Each line of its input is a folder in JSON, and each line of its output is the exit status of that folder's
`repro.py`.
"""

import ast
import ctypes
import gc
import json
import os
import resource
import runpy
import select
import signal
import sys
import traceback
from contextlib import suppress
from itertools import takewhile

_IDLE_SECONDS = 15
"""The parent ends after this long without a script, so that it holds no memory while nothing is found."""
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4


def _prepares(statement: ast.stmt) -> bool:
    """Whether a statement is an import, a docstring, or sets an item such as an environment variable."""
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
            return True
        case ast.Assign([ast.Subscript()], ast.Constant()):
            return True
    return False


def _import_for(path: str) -> None:
    """Run the imports that a script starts with. Its own run meets any error of theirs again."""
    with suppress(Exception), open(path, "rb") as script:
        start = ast.Module(list(takewhile(_prepares, ast.parse(script.read()).body)), [])
        exec(compile(start, path, "exec"), {})


def _fork_for_scripts() -> None:
    """Serve requests. This returns only in a child, whose working folder is then that of its script."""
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb", 0)  # noqa: SIM115
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    while select.select([requests], [], [], _IDLE_SECONDS)[0] and (line := requests.readline()):
        os.chdir(json.loads(line))
        _import_for("repro.py")
        gc.freeze()  # Otherwise the collection at each child's exit would copy the whole heap.
        if not (child := os.fork()):
            requests.close()
            replies.close()
            return
        replies.write(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os._exit(0)


def main() -> None:
    gc.disable()  # Imports make no garbage.
    # A script needs onnx, which the environment of a pinned release lacks, so ours is added last to its path.
    _, version, packages = sys.argv
    if version == str(sys.version_info[:2]):
        sys.path.append(packages)
    del sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value, 0, 0, 0)
    _fork_for_scripts()
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value, 0, 0, 0)
    prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    gc.enable()
    try:
        runpy.run_path("repro.py", run_name="__main__")
    except Exception:
        # The script has failed, so skip the interpreter's clean-up, which takes longer than the script did.
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)


if __name__ == "__main__":
    main()
