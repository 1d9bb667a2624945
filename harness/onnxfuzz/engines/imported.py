"""The base class of the engines that are a user's own Python module."""

from __future__ import annotations

import importlib
import os
import re
import sys
import sysconfig
from types import ModuleType

import numpy as np

from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.errors import BadInput

SEARCH_LINE = 'sys.path.insert(0, "")  # run this in the folder of the module, or put that on PYTHONPATH'
_LARGEST_LIBRARY = 100 << 20
"""Larger libraries get no coverage, because finding their blocks would take minutes."""


class Imported(Adapter):
    def folder_for(self, module: str, example: str) -> str:
        """Return the folder in which to look for the module first. Raise `BadInput` for an invalid name."""
        if not all(part.isidentifier() for part in module.split(".")):
            given = f", not {module!r}" if module else ""
            raise BadInput(f"name the module as you would import it, such as {example}{given}")
        if module.endswith(".py") and os.path.isfile(module):
            raise BadInput(f"name the module and not its file: {self.name}:{module[:-3]}")
        return os.getcwd()

    def import_module(self, name: str) -> ModuleType:
        sys.path.insert(0, self.prepared)
        sys.dont_write_bytecode = True
        before = loaded_libraries()
        self._module = importlib.import_module(name)
        self._libraries = sorted(loaded_libraries() - before)
        return self._module

    def version(self) -> str:
        package = sys.modules[self._module.__name__.partition(".")[0]]
        return str(
            getattr(self._module, "__version__", None) or getattr(package, "__version__", "unversioned")
        )

    def libraries(self) -> list[str]:
        """Return the libraries that importing the module loaded, except for Python's and the system's."""
        system = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
        common = (*system, os.path.join(sysconfig.get_path("stdlib"), "lib-dynload"), *np.__path__)
        own = [path for path in self._libraries if not path.startswith(common)]
        return [path for path in own if os.path.getsize(path) < _LARGEST_LIBRARY]

    def scripts(self) -> list[str]:
        sources = getattr(self._module, "__path__", None) or [self._module.__file__ or ""]
        return [source for source in sources if source.endswith(".py") or os.path.isdir(source)]


def loaded_libraries() -> set[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        return set(re.findall(r"^\S+ r-xp \S+ \S+ \S+ +(/.*\.so[.\d]*)$", maps.read(), re.MULTILINE))
