"""Finding a Vulkan driver: a GPU's, or else Mesa's software driver, lavapipe.

Run as a script, this lists the system's devices. That happens in a process of its own, since it loads every
driver that is installed.
"""

import ctypes
import json
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

LOADER = "libvulkan.so.1"
OLDEST_MESA = 26
"""WebGPU refuses the lavapipe of Mesa 22. Releases 23 to 25 were not tried."""
_GPU_TYPES = (1, 2, 3)
"""Vulkan's numbers for an integrated, a discrete and a virtual GPU."""
_LISTING_SECONDS = 20


class Device(NamedTuple):
    name: str
    kind: int
    driver_version: int

    @property
    def is_gpu(self) -> bool:
        return self.kind in _GPU_TYPES

    @property
    def is_usable(self) -> bool:
        return self.is_gpu or (self.name.startswith("llvmpipe") and self.driver_version >> 22 >= OLDEST_MESA)


def system_device() -> Device | None:
    """The best device that the system's drivers offer, if one will do."""
    with suppress(subprocess.SubprocessError):
        command = [sys.executable, "-I", __file__]
        done = subprocess.run(command, capture_output=True, check=True, timeout=_LISTING_SECONDS)
        listed = [Device(*each) for each in json.loads(done.stdout.splitlines()[-1])]
        return max((d for d in listed if d.is_usable), key=lambda device: device.is_gpu, default=None)
    return None


def manifest_in(folder: Path) -> Path:
    """The file that tells the loader about the lavapipe in a conda environment."""
    return next(folder.glob("share/vulkan/icd.d/lvp_icd*.json"))


def _devices() -> list[Device]:
    vulkan = ctypes.CDLL(LOADER)
    instance, count, handles = ctypes.c_void_p(), ctypes.c_uint32(32), (ctypes.c_void_p * 32)()
    create_info = struct.pack("i60x", 1)  # A VkInstanceCreateInfo that asks for nothing.
    if vulkan.vkCreateInstance(create_info, None, ctypes.byref(instance)):
        return []
    if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0:
        return []
    found = []
    for handle in handles[: count.value]:
        properties = ctypes.create_string_buffer(4096)
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(handle), properties)
        version, kind, name = struct.unpack_from("4xI8xI256s", properties)
        found.append(Device(name.partition(b"\0")[0].decode(errors="replace"), kind, version))
    return found


if __name__ == "__main__":
    print(json.dumps(_devices()))
