"""Escapes any text for Markdown, so that it cannot become markup, a link, an image or a mention."""

import re
from collections.abc import Iterable, Sequence

from onnxfuzz.case.text import printable, shortened

# GitHub turns these into links or mentions even when they are escaped, so they are put in code spans.
_LIVE = re.compile(r"@\w|://|www\.|#\d|<[\w/!?]|`")
_MARKUP = re.compile(r"[\\*<&~$]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])|^[-+](?!\d)|^[#>=\[]")


def inline(text: object) -> str:
    plain = shortened(printable(text), 2000).strip()
    # A single word in backticks stays a code span, because the operators' rules use that markup.
    pieces = re.split(r"((?<!`)`\w+`(?!`))", plain)
    if any(map(_LIVE.search, pieces[::2])):
        ticks = _ticks(plain, 1)
        return f"{ticks} {plain} {ticks}"
    escaped = "".join(p if index % 2 else _MARKUP.sub(r"\\\g<0>", p) for index, p in enumerate(pieces))
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", escaped)


def link(url: str) -> str:
    """Return a link for a plain web address, and escaped text for anything else."""
    return f"<{url}>" if re.fullmatch(r"https://[\w./#%?=&-]+", url) else inline(url)


def block(text: str, language: str = "text") -> str:
    plain = printable(text, keep="\n\t").strip("\n")
    fence = _ticks(plain, 3)
    return f"{fence}{language}\n{plain}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [
        header,
        ["---"] * len(header),
        *([inline(cell).replace("|", "\\|") for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall(r"`+", text))])
