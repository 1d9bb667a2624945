"""The text of a reproducer for C kernels: a small C driver, and the Python that builds and runs it."""

import ctypes
import math
import shlex
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

from onnxfuzz.native import build
from onnxfuzz.native.calls import NativeCall, Spec

# The library is preloaded into a program that does nothing, so nothing need be linked with a sanitizer. The
# driver unsets LD_PRELOAD, or the sanitizer's symbolizer would run the case too. `t` is static so that it is
# not reported as a leak.
_SCRIPT = Template('''\
tensors = [$tensors]
driver = """#include <stdio.h>
#include <stdlib.h>
#include "onnxfuzz.h"
__attribute__((constructor)) static void reproduce(void) {
    static void *t[$count]; size_t size[] = {$sizes}; int status = unsetenv("LD_PRELOAD");
    FILE *in = fopen("in", "rb"), *out = fopen("out", "wb");
    for (int i = 0; i < $count; i++) fread(t[i] = malloc(size[i] ? size[i] : 8), 1, size[i], in);
$calls
    for (int i = 0; i < $count; i++) fwrite(t[i], 1, size[i], out);
    fclose(in), fclose(out), exit(status);
}"""
build = [$build]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "driver.c").write_text(driver)
    pathlib.Path(folder, "in").write_bytes(b"".join(tensor.tobytes() for tensor in tensors))
    os.symlink(asan, f"{folder}/asan.so")
    if subprocess.call(" && ".join(build), shell=True, cwd=folder): sys.exit("it does not compile")
    preload = dict(LD_PRELOAD="./asan.so ./case.so", ASAN_OPTIONS="$asan_options")
    status = subprocess.call("true", cwd=folder, env=os.environ | preload)
    with open(f"{folder}/out", "rb") as out: [out.readinto(tensor) for tensor in tensors]
if status < 0: os.kill(os.getpid(), -status)
if status > 0: raise RuntimeError(f"the kernel returned status {status}")
outputs = [$outputs]''')
_ASAN_OPTIONS = "abort_on_error=1:allow_addr2line=1:allocator_may_return_null=1"
_ZIG_HOME = "ZIG_HOME"


def imports() -> str:
    """Return the script's imports.

    A missing package must fail here, as a later error may count as a refusal.
    """
    lines = [
        "import importlib.metadata, os, pathlib, subprocess, sys, tempfile",
        'asan = importlib.metadata.distribution("atheris").locate_file("asan_with_fuzzer.so")',
        *(["import ziglang", 'os.environ["ZIG"] = ziglang.__path__[0]'] if _uses_zig() else []),
    ]
    return "\n".join(lines)


def script(
    sources: Sequence[Path],
    calls: Sequence[NativeCall],
    specs: Mapping[str, Spec],
    outputs: Sequence[str],
    constants: Container[str],
    *,
    runs: int,
    fill: int,
) -> str:
    """Return the script's body. It compiles the kernel's source in place, so that it picks up a fix."""
    names, tensors = list(specs), []
    sizes = [math.prod(shape) * dtype.itemsize for dtype, shape in specs.values()]
    for (name, (dtype, shape)), size in zip(specs.items(), sizes, strict=True):
        data = f"bytearray([{fill:#x}] * {size})"
        if name in constants:
            data = f'bytearray.fromhex(json.loads(model)["constants"][{name!a}][2])'
        fed = name not in constants and not any(name in call.outputs for call in calls)
        tensors.append(f"feeds[{name!a}]" if fed else f"np.ndarray({shape}, np.{dtype.name}, {data})")
    # ASan makes malloc(0) one byte long, so an empty tensor is put at the end of a block instead.
    pointers = {name: f"t[{n}]" if sizes[n] else f"t[{n}] + 8" for n, name in enumerate(names)}
    return _SCRIPT.substitute(
        tensors=", ".join(tensors),
        count=len(names),
        sizes=", ".join(map(str, sizes)),
        calls=_calls(calls, pointers, runs),
        build=",\n         ".join(map(ascii, _commands(sources))),
        asan_options=_ASAN_OPTIONS,
        outputs=", ".join(f"tensors[{names.index(name)}]" for name in outputs),
    )


def _uses_zig() -> bool:
    return build.find_compiler().name == "zig"


def _commands(sources: Sequence[Path]) -> list[str]:
    """Shell commands that leave `case.so` in the working folder. `$ZIG` is the folder of zig."""

    def tool(files: Sequence[Path], linking: bool = False) -> str:
        words = (
            [f"{_ZIG_HOME}/zig", *build.zig_commands(files, _ZIG_HOME)[linking]] if _uses_zig() else ["clang"]
        )
        return " ".join(words).replace(_ZIG_HOME, '"$ZIG"')

    include = ["-I", str(build.KERNELS)]
    flags = [*build.COMMON_FLAGS, *build.SANITIZER_FLAGS, *build.user_flags(), *include]
    commands = [f"{tool([])} {shlex.join(['-O1', '-fPIC', '-w', *include])} -c driver.c -o driver.o"]
    if any(source.suffix != ".c" for source in sources):
        commands.append(f"printf %s {shlex.quote(build.IGNORED)} >ignored.txt")
        flags += ["-Xclang", "-fsanitize-ignorelist=ignored.txt"]
    for number, source in enumerate(sources):
        commands.append(f"{tool([source])} {shlex.join([*flags, '-c', str(source.resolve())])} -o {number}.o")
    return [*commands, f"{tool(sources, linking=True)} -shared *.o -o case.so"]


def _calls(calls: Sequence[NativeCall], pointers: Mapping[str, str], runs: int) -> str:
    """Return the C statements that call the kernels. They hold no text from the case, backslash or quote."""
    lines = []
    for call in calls:
        params = f"&({call.params.c_name}){_initialiser(call.params)}"
        tensors = ", ".join(pointers.get(name, "NULL") for name in (*call.inputs, *call.outputs))
        lines.append(f"if (!status) status = {call.symbol}({params}, {tensors});")
    if runs > 1:
        lines = [f"for (int run = 0; run < {runs}; run++) {{", *(f"    {line}" for line in lines), "}"]
    return "\n".join(f"    {line}" for line in lines)


def _initialiser(value: Any) -> str:
    if isinstance(value, ctypes.Structure):
        fields = (f".{field[0]} = {_initialiser(getattr(value, field[0]))}" for field in value._fields_)
        return f"{{{', '.join(fields)}}}"
    if isinstance(value, ctypes.Array):
        items = list(value)
        while len(items) > 1 and repr(items[-1]) in ("0", "0.0"):
            items.pop()
        return f"{{{', '.join(map(_initialiser, items))}}}"
    if isinstance(value, float) and not math.isfinite(value):
        return f"{0 if math.isnan(value) else math.copysign(1, value)} / 0.0"
    return repr(value).lower()
