"""The text of a reproducer for C kernels: a small C driver, and the Python that builds and runs it."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

from onnxfuzz.native import build
from onnxfuzz.native.calls import Call, Spec

IMPORTS = "\n".join(
    f"import {name}" for name in ("importlib.util", "json", "os", "shutil", "subprocess", "sys", "tempfile")
)

_DRIVER = Template(r"""#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "onnxfuzz.h"

/* A block of exactly `size` bytes, read from the file of that name if there is one. */
static void *load(const char *name, size_t size) {
    void *block = size ? memset(malloc(size), $fill, size) : (char *)malloc(8) + 8;
    FILE *file = fopen(name, "rb");
    if (file && (fread(block, 1, size, file) != size || fclose(file))) abort();
    return block;
}

static void save(const char *name, void *block, size_t size) {
    FILE *file = fopen(name, "wb");
    if (!file || fwrite(block, 1, size, file) != size || fclose(file)) abort();
    free(size ? block : (char *)block - 8);
}

/* The library is preloaded into a program that does nothing, so nothing need be linked with a sanitizer. */
__attribute__((constructor)) static void reproduce(void) {
    int status = 0;
    unsetenv("LD_PRELOAD"); /* Or the sanitizer's symbolizer would run the case too. */
$body
    FILE *file = fopen("status", "w");
    if (!file || fprintf(file, "%d", status) < 0 || fclose(file)) abort();
}
""")

_SCRIPT = Template("""\
DRIVER = $driver
FILES = {$files}
SOURCES = $sources
FLAGS = $flags
NAMES = $names

# Needs clang on PATH or `pip install ziglang`, and `pip install atheris` for its sanitizer runtime.
packages = os.path.dirname(os.path.dirname(importlib.util.find_spec("atheris").origin))
c_compiler = compiler = linker = ["clang"]
if not shutil.which("clang"):
    home = os.path.dirname(importlib.util.find_spec("ziglang").origin)
    c_compiler, compiler, linker = (
        [f"{home}/zig", *(word.format(home=home) for word in command)]
        for command in $zig
    )
with tempfile.TemporaryDirectory() as folder:
    contents = {name: bytes.fromhex(value[2]) for name, value in json.loads(model)["constants"].items()}
    contents.update((name, feed.tobytes()) for name, feed in feeds.items())
    files = {f"t{NAMES.index(name)}": content for name, content in contents.items()}
    files.update((name, text.encode()) for name, text in {**FILES, "driver.c": DRIVER}.items())
    for name, content in files.items():
        with open(os.path.join(folder, name), "wb") as file:
            file.write(content)
    objects = []
    for source in [*SOURCES, "driver.c"]:
        objects.append(f"{len(objects)}.o")
        command = c_compiler if source.endswith(".c") else compiler
        if subprocess.call([*command, *FLAGS, "-I.", "-c", source, "-o", objects[-1]], cwd=folder):
            sys.exit(f"{source} does not compile")
    if subprocess.call([*linker, "-shared", *objects, "-o", "case.so"], cwd=folder):
        sys.exit("the kernel does not link")
    environment = {
        **os.environ,
        "LD_PRELOAD": "./runtime.so ./case.so",
        "ASAN_OPTIONS": "abort_on_error=1:allow_addr2line=1:allocator_may_return_null=1",
        "UBSAN_OPTIONS": "report_error_type=1",
    }
    os.symlink(os.path.join(packages, "asan_with_fuzzer.so"), os.path.join(folder, "runtime.so"))
    ending = subprocess.run([shutil.which("true")], cwd=folder, env=environment).returncode
    results = {}
    for name in os.listdir(folder):
        with open(os.path.join(folder, name), "rb") as file:
            results[name] = file.read()
if ending < 0:
    os.kill(os.getpid(), -ending)
if ending or results["status"] != b"0":
    raise RuntimeError(f"the kernel returned status {results.get('status', b'?').decode()}")
for name, feed in feeds.items():
    if results[f"t{NAMES.index(name)}"] != contents[name]:
        raise RuntimeError(f"the kernel wrote to its input {name!r}")
outputs = [np.frombuffer(results[name], dtype).reshape(shape) for name, dtype, shape in $outputs]""")


def script(
    sources: Sequence[Path],
    calls: Sequence[Call],
    specs: Mapping[str, Spec],
    outputs: Sequence[str],
    *,
    runs: int,
    fill: int,
) -> str:
    """Our own kernels are copied into the script. A user's is read where it lies, so that a fix shows."""
    variables = {name: f"t{number}" for number, name in enumerate(specs)}
    copied = [build.HEADER, *(source for source in sources if source in build.OWN_SOURCES)]
    files = {path.name: path.read_text() for path in copied} | {"ignored.txt": build.IGNORED}
    flags = [*build.COMMON_FLAGS, *build.SANITIZER_FLAGS, "-Xclang", "-fsanitize-ignorelist=ignored.txt"]
    return _SCRIPT.substitute(
        driver=_literal(_DRIVER.substitute(fill=hex(fill), body=_body(calls, specs, variables, runs))),
        files="".join(f"\n    {name!r}: {text!r}," for name, text in files.items()) + "\n",
        sources=[source.name if source in copied else str(source.resolve()) for source in sources],
        flags=[*flags, *build.user_flags()],
        names=list(specs),
        zig=(build.zig_commands([], "{home}")[0], *build.zig_commands(sources, "{home}")),
        outputs=[(variables[name], specs[name][0].name, specs[name][1]) for name in outputs],
    )


def _body(calls: Sequence[Call], specs: Mapping[str, Spec], variables: Mapping[str, str], runs: int) -> str:
    sizes = {variables[name]: math.prod(shape) * dtype.itemsize for name, (dtype, shape) in specs.items()}
    lines = [f'void *{name} = load("{name}", {size});' for name, size in sizes.items()]
    lines.append(f"for (int run = 0; run < {runs}; run++) {{")
    for number, call in enumerate(calls):
        tensors = ", ".join(variables.get(name, "NULL") for name in (*call.inputs, *call.outputs))
        lines.append(f"    const {call.params.c_name} params{number} = {_initialiser(call.params)};")
        lines.append(f"    if (!status) status = {call.symbol}(&params{number}, {tensors});")
    lines += ["}", *(f'save("{name}", {name}, {size});' for name, size in sizes.items())]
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
    return repr(value).lower().replace("inf", "INFINITY").replace("nan", "NAN")


def _literal(code: str) -> str:
    """The driver holds no text from the case, and neither backslashes nor triple quotes."""
    return f'"""\n{code}"""'
