"""Decoding text files, and making untrusted text safe to print. This module does not import NumPy."""

import codecs


def decode_text(data: bytes) -> str:
    """Decode UTF-8, or UTF-16 with a byte order mark, with any line ends. Raises `UnicodeDecodeError`."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")


def printable(text: object, keep: str = "") -> str:
    """`text` with line ends, terminal escapes and other controls spelled out, except those in `keep`."""
    plain = str(text)
    if plain.isprintable():
        return plain
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in plain)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."
