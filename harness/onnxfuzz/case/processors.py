"""Which family of processors a level of `Options.cpu` stands for."""

import platform

ARM_LEVELS = ("neon", "sve")


def on_arm(level: str) -> bool:
    """Whether a case at this level runs a runtime's Arm kernels. The empty level is the machine's own."""
    return level in ARM_LEVELS if level else platform.machine() == "aarch64"


def emulated(level: str) -> bool:
    return on_arm(level) and not on_arm("")
