"""Identifying the build of a runtime by its content, because two builds may have one version string.

This runs in the worker, so it imports only the standard library.
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnxfuzz.engines.adapter import Adapter

_OURS = Path(__file__).resolve().parents[1]
_SYSTEM = [Path(base, lib).resolve() for base in ("/", "/usr", sys.base_prefix) for lib in ("lib", "lib64")]


def identify(adapter: Adapter, libraries: Iterable[str]) -> tuple[str, str]:
    """The installed release of the runtime's distribution, and a digest of its code. Either may be "".

    `libraries` are the shared libraries that starting the runtime loaded.

    A user's own module has no digest. It may import, load or start anything at any time, so nothing short of
    running it shows that it is unchanged.
    """
    if not adapter.distribution:
        return "", ""
    try:
        release = importlib.metadata.version(adapter.distribution)
    except importlib.metadata.PackageNotFoundError:
        release = ""
    digest = hashlib.sha256()
    for name, path in sorted(set(_code(adapter, libraries))):
        digest.update(f"{name!a} {path.stat().st_size}\n".encode())
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return release, digest.hexdigest()


def _code(adapter: Adapter, libraries: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Yield the files that decide what the runtime does, under names that are the same on every machine."""
    package = adapter.distribution.removeprefix("apache-").replace("-", "_")
    root = Path(sys.modules[package].__file__ or "").resolve().parent
    for path in (*root.rglob("*"), *root.with_suffix(".libs").glob("*")):
        if {".py", ".so"} & set(path.suffixes) and path.is_file():
            yield str(path.relative_to(root.parent)), path
    # A build from source may keep its libraries outside its package.
    for path in map(Path, libraries):
        if "site-packages" not in path.parts and not _within(path, root, _OURS, *_SYSTEM):
            yield path.name, path
    yield from ((Path(path).name, Path(path)) for path in adapter.libraries())
    # Other Python code that names the runtime, such as a `sitecustomize`, may have patched it.
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "").resolve()
        foreign = path.suffix == ".py" and path.is_file() and not _within(path, root, _OURS)
        if foreign and package.encode() in path.read_bytes():
            yield name, path


def _within(path: Path, *folders: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
