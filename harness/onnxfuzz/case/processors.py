"""Which family of processors a level of `Options.cpu` stands for."""

import platform
from collections.abc import Collection

ARM_LEVELS = ("neon", "sve")
"""The oldest comes first."""


def on_arm(level: str) -> bool:
    """Whether a case at this level runs a runtime's Arm kernels. The empty level is the machine's own."""
    return level in ARM_LEVELS if level else platform.machine() == "aarch64"


def arm_levels_within(levels: Collection[str]) -> tuple[str, ...]:
    """The Arm levels that a processor with these levels has, the newest first. One with SVE has NEON too."""
    newest = max((ARM_LEVELS.index(level) for level in levels if level in ARM_LEVELS), default=-1)
    return ARM_LEVELS[: newest + 1][::-1]


def emulated(level: str) -> bool:
    return on_arm(level) and not on_arm("")
