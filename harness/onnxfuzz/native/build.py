"""Compiling C and C++ kernels into a library with sanitizers and coverage counters, with a cache."""

import bisect
import hashlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path, PurePath
from typing import Any

from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.files import cache_dir, locked, write_atomic
from onnxfuzz.native import x86_tools
from onnxfuzz.native.sanitizer import LINES_SUFFIX, SYSTEM_SOURCE

KERNELS = Path(__file__).with_name("kernels")
HEADER = KERNELS / "onnxfuzz.h"
OWN_SOURCES = (KERNELS / "div.c", KERNELS / "lstm.c")
_MONITOR = Path(__file__).with_name("monitor.c")
_SYSTEM_CXX = Path("/usr/include/c++")
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".C")

# ASan, unsigned overflow, and the checks of -fsanitize=undefined that atheris's runtime can report.
_CHECKS = (
    "address,alignment,array-bounds,bool,builtin,enum,float-cast-overflow,integer-divide-by-zero,null,"
    "pointer-overflow,return,shift-base,shift-exponent,signed-integer-overflow,unreachable,vla-bound,"
    "unsigned-integer-overflow"
)
COMMON_FLAGS = ("-O1", "-gdwarf-4", "-fPIC", "-fno-inline", "-fno-omit-frame-pointer", "-UNDEBUG")
SANITIZER_FLAGS = ("-fno-optimize-sibling-calls", "-Xclang", f"-fsanitize={_CHECKS}")
"""zig's driver silently drops some of the checks, so they are passed straight to the compiler."""
_FUZZING_FLAGS = (
    "-fsanitize-coverage=inline-8bit-counters,trace-cmp,trace-div",
    *("-Xclang", "-fsanitize-address-use-after-scope"),
    *("-Xclang", "-fsanitize-undefined-strip-path-components=-1"),
)
IGNORED = "[unsigned-integer-overflow]\nsrc:*/include/c++/*\nsrc:*/libcxx/*\n"
"""The C++ library wraps unsigned numbers on purpose."""
_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">\n\0]+)[">]', re.MULTILINE)


class NoCompiler(HarnessError):
    """Neither clang nor ziglang is installed."""


def build(sources: Sequence[Path]) -> Path:
    """Build the library of `sources`.

    It loads only into a process that has `sanitizer_runtime()` preloaded.
    """
    compiler, flags = find_compiler(), user_flags()
    for source in sources:
        if source.suffix not in (".c", *_CXX_SUFFIXES):
            raise BadInput(f"{source} is not a C or C++ file: its name must end in .c, .cc, .cpp or .cxx")
    stat = compiler.stat()
    recipe = (
        str(compiler),
        stat.st_size,
        stat.st_mtime_ns,
        flags,
        fingerprint([*sources, _MONITOR, Path(__file__)]),
    )
    folder = cache_dir("native", hashlib.sha256(repr(recipe).encode()).hexdigest()[:20])
    library = folder / "kernels.so"
    with locked(folder / "lock"):
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                built = _compile(compiler, sources, flags, Path(scratch))
                write_atomic(Path(f"{library}{LINES_SUFFIX}"), json.dumps(_line_table(built)))
                built.replace(library)
    return library


def fingerprint(sources: Sequence[Path]) -> str:
    """A digest of the files and of the headers that they include, other than the system's."""
    flags = user_flags()
    folders = [
        Path(flag[2:] or after)
        for flag, after in zip(flags, [*flags[1:], ""], strict=False)
        if flag[:2] == "-I"
    ]
    digest, waiting, seen = hashlib.sha256(), list(sources), set()
    while waiting:
        path = waiting.pop()
        if path.resolve() in seen:
            continue
        seen.add(path.resolve())
        try:
            text = path.read_bytes()
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from error
        digest.update(repr((path.name, text)).encode())
        for name in map(os.fsdecode, _INCLUDE.findall(text.removeprefix(b"\xef\xbb\xbf"))):
            waiting += [
                folder / name for folder in (path.parent, KERNELS, *folders) if os.path.isfile(folder / name)
            ]
    return digest.hexdigest()[:12]


def user_flags() -> list[str]:
    try:
        return shlex.split(os.environ.get("ONNXFUZZ_CFLAGS", ""))
    except ValueError as error:
        raise BadInput(f"cannot split ONNXFUZZ_CFLAGS into words: {error}") from error


def sanitizer_runtime() -> Path:
    """The ASan and UBSan runtime in the atheris wheel. Importing atheris itself would load libFuzzer."""
    x86_tools.require(x86_tools.ATHERIS, "a run under sanitizers")
    atheris = importlib.util.find_spec("atheris")
    runtime = (
        Path(atheris.origin).parent.with_name("asan_with_fuzzer.so") if atheris and atheris.origin else None
    )
    if runtime is None or not runtime.exists():
        raise HarnessError("this build of atheris has no sanitizer runtime (asan_with_fuzzer.so)")
    return runtime


def preloadable(library: Path) -> str:
    """Return a path to `library` for LD_PRELOAD, which splits at spaces and colons and has no quoting."""
    if not re.search(r"[\s:]", str(library)):
        return str(library)
    link = cache_dir("native") / f"{hashlib.sha256(bytes(library)).hexdigest()[:12]}-{library.name}"
    with suppress(FileExistsError):
        link.symlink_to(library)
    return str(link)


def zig_commands(sources: Sequence[Path], home: str) -> tuple[list[str], list[str]]:
    """Return the arguments with which the zig in the folder `home` compiles these sources and links them.

    zig's driver spends a minute or more building its own support libraries before it links. The sanitizer
    runtime already loads libc, libm, libgcc_s and libstdc++, so the bare linker is enough, unless C++ has to
    be compiled against zig's libc++.
    """
    bare = ["ld.lld", "--eh-frame-hdr"]
    if not any(source.suffix in _CXX_SUFFIXES for source in sources):
        return ["cc", "-mcpu=baseline"], bare
    if any(_SYSTEM_CXX.glob("*/vector")):
        return ["clang", "-resource-dir", f"{home}/lib"], bare
    return ["c++", "-mcpu=baseline"], ["c++", "-mcpu=baseline", "-O1", "-g"]


def find_compiler() -> Path:
    if clang := shutil.which("clang"):
        return Path(clang).absolute()
    ziglang = importlib.util.find_spec("ziglang")
    if ziglang is None or ziglang.origin is None:
        raise NoCompiler(
            'the native engine needs a compiler: put clang on PATH, or run `pip install ".[ziglang]"` '
            "in a clone of onnxfuzz"
        )
    return Path(ziglang.origin).with_name("zig")


def _compile(compiler: Path, sources: Sequence[Path], flags: Sequence[str], scratch: Path) -> Path:
    zig, (_, link) = compiler.name == "zig", zig_commands(sources, str(compiler.parent))
    ignored = scratch / "ignored.txt"
    ignored.write_text(IGNORED)
    checked = (*SANITIZER_FLAGS, *_FUZZING_FLAGS, "-Xclang", f"-fsanitize-ignorelist={ignored}", *flags)
    objects: list[Path] = []
    for source in (*sources, _MONITOR):
        driver = zig_commands([source], str(compiler.parent))[0] if zig else ()
        objects.append(scratch / f"{len(objects)}.o")
        extra = ("-g0",) if source == _MONITOR else checked
        command = [compiler, *driver, *COMMON_FLAGS, *extra, "-I", KERNELS, "-c", source.absolute()]
        _run([*command, "-o", objects[-1]], f"{source} does not compile")
    library = scratch / "kernels.so"
    linker = [
        *(link if zig else ()),
        "-shared",
        "-Bsymbolic" if zig and "ld.lld" in link else "-Wl,-Bsymbolic",
    ]
    _run([compiler, *linker, *objects, "-o", library], f"{sources[0]} does not link")
    if not any(name.startswith("onnxfuzz_") for path in objects[:-1] for name in _defined(path)):
        raise BadInput(
            f"{sources[0]} defines none of the functions of {HEADER}; does it include that header?"
        )
    return library


def _run(command: Sequence[str | Path], failure: str) -> None:
    zig_cache = str(cache_dir("zig"))
    environment = {**os.environ, "ZIG_GLOBAL_CACHE_DIR": zig_cache, "ZIG_LOCAL_CACHE_DIR": zig_cache}
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    except OSError as error:
        raise HarnessError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        raise BadInput(f"{failure}:\n{done.stdout}{done.stderr}".rstrip())


def _elf(path: Path) -> Any:
    from elftools.elf.elffile import ELFFile

    return ELFFile(BytesIO(path.read_bytes()))


def _symbols(path: Path) -> list[Any]:
    return list(_elf(path).get_section_by_name(".symtab").iter_symbols())


def _defined(path: Path) -> list[str]:
    exported = [symbol for symbol in _symbols(path) if symbol["st_info"]["bind"] != "STB_LOCAL"]
    return [symbol.name for symbol in exported if symbol["st_shndx"] != "SHN_UNDEF"]


def _line_table(library: Path) -> list[tuple[int, str, str]]:
    """Return rows of (offset, function, "file:line"). Each holds up to the next, and "" means no source."""
    functions = sorted(
        (s["st_value"], s.name) for s in _symbols(library) if s["st_info"]["type"] == "STT_FUNC"
    )
    starts = [start for start, _ in functions]
    dwarf = _elf(library).get_dwarf_info()
    rows: dict[int, tuple[str, str]] = {}
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        if program is None or program["version"] > 4:  # Not compiled with our flags.
            continue
        folders = [b"", *program["include_directory"]]
        paths = [
            os.fsdecode(os.path.join(folders[file.dir_index], file.name)) for file in program["file_entry"]
        ]
        names = [path if SYSTEM_SOURCE.search(f"/{path}") else PurePath(path).name for path in paths]
        for entry in program.get_entries():
            state = entry.state
            if state is not None and state.end_sequence:
                rows.setdefault(state.address, ("", ""))
            elif state is not None and state.line:
                function = functions[bisect.bisect_right(starts, state.address) - 1][1]
                rows[state.address] = (function, f"{names[state.file - 1]}:{state.line}")
    return [(offset, *place) for offset, place in sorted(rows.items())]
