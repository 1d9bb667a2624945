"""The two dependencies that onnxfuzz has only on x86-64 Linux, where they have wheels."""

import importlib.util
import platform

from onnxfuzz.errors import HarnessError

ATHERIS, ICED = "atheris", "iced-x86"


def installed(package: str) -> bool:
    """Whether a package is installed. It is not imported, since importing atheris loads libFuzzer."""
    return importlib.util.find_spec(package.replace("-", "_")) is not None


def why_missing(package: str) -> str:
    """Words to follow "it needs", with the remedy if there is one."""
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        return f"{package}, which is not installed: run `pip install {package}`"
    return f"{package}, which onnxfuzz uses only on x86-64 Linux, and this is {platform.machine()}"


def require(package: str, user: str) -> None:
    """Raise `HarnessError` unless the package is installed. `user` names what needs it."""
    if not installed(package):
        raise HarnessError(f"{user} needs {why_missing(package)}")
