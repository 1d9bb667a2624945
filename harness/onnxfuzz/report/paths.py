"""Keeping this machine's folders out of reports."""

import re
from pathlib import Path

# Matches the folders of a file path. The file extension is required, because node names look like paths too.
_FOLDERS = re.compile(
    r"(?<![\w/.:-])/(?:[^\s/\"':]+/)+(?=(?:[\w.+-]+\.(?:[ch]|cc|[ch]pp|cxx|inl|py|rs|so|onnx)|python[\d.]*)\b)"
)


def without_paths(text: str) -> str:
    """Remove the folders from file paths in the text, so that a report reveals nothing about this machine."""
    text = _FOLDERS.sub("", text)
    for folder, short in ((Path.cwd(), "."), (Path.home(), "~")):
        if folder.name:
            text = re.sub(rf"(?<![\w/.-]){re.escape(str(folder))}(?![\w.-])", short, text)
    return text
