"""The failures that end a command with exit code 2."""


class OnnxfuzzError(Exception):
    """An error whose message is shown to the user unchanged. It names the cause and any file concerned."""


class BadInput(OnnxfuzzError):
    """A file, argument or stored format that cannot be used."""


class NewerFormat(BadInput):
    """Something stored by a later release. It is refused, and must be left untouched."""


class HarnessError(OnnxfuzzError):
    """An engine that cannot start, or a part of the fuzzer that does not work here."""


class OutOfTime(OnnxfuzzError):
    """The deadline passed while waiting for an engine. This says nothing about the case that was running."""

    def __str__(self) -> str:
        return "the time was up before the engine answered; give it more with --time"
