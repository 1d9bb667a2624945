"""The failures that end a command with exit code 2."""


class OnnxfuzzError(Exception):
    """The message is meant for the user as it stands: it names the cause and any file concerned."""


class BadInput(OnnxfuzzError):
    """A file, argument or stored format that cannot be used."""


class NewerFormat(BadInput):
    """Something stored by a later release. It is refused, and must be left untouched."""


class HarnessError(OnnxfuzzError):
    """An engine that cannot start, or a part of the fuzzer that does not work here."""


class OutOfTime(OnnxfuzzError):
    """The deadline ended a wait for an engine. That says nothing about the case that it was running."""

    def __str__(self) -> str:
        return "the time was up before the engine answered; give it more with --time"
