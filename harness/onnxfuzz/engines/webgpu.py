"""`onnxruntime:WebGPU`: the plugin, on a GPU if there is one, and otherwise on a software Vulkan driver."""

from __future__ import annotations

import ctypes
import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from onnxfuzz.engines import vulkan
from onnxfuzz.engines.adapter import NotInstalled
from onnxfuzz.engines.ort_providers import Plugin

if TYPE_CHECKING:
    from onnxfuzz.engines.conda import Environment

ENGINE = "onnxruntime:WebGPU"
_MODULE = "onnxruntime_ep_webgpu"
_SOFTWARE = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"
_SCRIPT = f"""\
import ctypes, glob, os, tempfile

# It needs `pip install onnxruntime-ep-webgpu` and a Vulkan driver. Without a GPU, Mesa's lavapipe will do.
os.environ.setdefault("{_SOFTWARE}", "1")
os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
cache = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "onnxfuzz")
cache = glob.escape(os.environ.get("ONNXFUZZ_CACHE") or cache)
for driver in glob.glob(cache + "/conda/lavapipe-*/share/vulkan/icd.d/lvp_icd*.json")[:1]:
    ctypes.CDLL(driver.rpartition("/share/")[0] + "/lib/{vulkan.LOADER}")  # onnxfuzz installed this one
    os.environ.setdefault("VK_ADD_DRIVER_FILES", driver)
"""


def lavapipe() -> Environment:
    from onnxfuzz.engines.conda import Environment

    packages = (f"mesa-lavapipe>={vulkan.OLDEST_MESA}", "libvulkan-loader")
    return Environment("lavapipe", "a software Vulkan driver", packages)


def require_installed() -> None:
    """Raise `NotInstalled` unless the engine can start without downloading anything."""
    if find_spec(_MODULE) is None:
        raise NotInstalled('Install it with `pip install ".[webgpu]"` in a clone of onnxfuzz')
    if not (lavapipe().is_cached() or vulkan.system_device()):
        raise NotInstalled(f"its first use installs a Vulkan driver: run `onnxfuzz doctor --engine {ENGINE}`")


class WebGpu(Plugin):
    """The WebGPU adapter. `prepared` is the folder of the driver we installed, or "" for the system's."""

    extra = "webgpu"
    profiles = ("onnxruntime-webgpu", *Plugin.profiles)
    timeout = 10.0  # A run compiles its shaders.
    module = _MODULE

    def prepare(self) -> str:
        self._device = vulkan.system_device()
        if self._device:
            return ""
        try:
            return str(lavapipe().installed())
        except NotInstalled as error:
            raise NotInstalled(f"WebGPU finds no Vulkan driver for a GPU here. {error}") from None

    def device(self) -> str:
        return self._device.name if self._device else "lavapipe, a software Vulkan driver"

    def companions(self, release: str) -> list[str]:
        return [*super(Plugin, self).companions(release), "onnxruntime-ep-webgpu"]

    def environment(self) -> dict[str, str]:
        from onnxfuzz.files import cache_dir

        # The plugin looks for GPUs in its own way, and would refuse some that Vulkan offers.
        values = {_SOFTWARE: "1"}
        if self._device and self._device.is_gpu:
            return values
        shaders = str(cache_dir("shaders").absolute())
        values |= {
            "XDG_RUNTIME_DIR": os.environ.get("XDG_RUNTIME_DIR") or shaders,
            "MESA_SHADER_CACHE_DIR": shaders,
            "MESA_SHADER_CACHE_MAX_SIZE": "256M",
            "LP_NUM_THREADS": "0",  # One job uses one core.
        }
        if self.prepared:
            values["VK_DRIVER_FILES"] = str(vulkan.manifest_in(Path(self.prepared)))
        return values

    def import_source(self) -> str:
        return _SCRIPT + super().import_source().removeprefix("import os\n\n")

    def _find(self) -> None:
        super()._find()
        if self.prepared:  # The plugin opens the loader by name. The driver is large, so workers share it.
            for library in (vulkan.LOADER, "libvulkan_lvp.so"):
                ctypes.CDLL(os.path.join(self.prepared, "lib", library))
