"""Filling a page's template. Every text is escaped, and the page may run only its own script."""

import base64
import hashlib
import re
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup

from onnxfuzz import __version__
from onnxfuzz.case.text import printable
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import require_ours
from onnxfuzz.report import charts, describe
from onnxfuzz.report.numbers import duration

_TEMPLATES = Path(__file__).with_name("page")


def render(name: str, **values: object) -> str:
    """Render the template `name`.j2, with `name`.js, `name`.css and the shared page.css embedded."""
    style = "".join((_TEMPLATES / f"{one}.css").read_text("utf-8") for one in dict.fromkeys(("page", name)))
    script = (_TEMPLATES / f"{name}.js").read_text("utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value, keep="\n\t") if type(value) is str else value,
    )
    environment.filters.update(compact=charts.compact, duration=duration)
    environment.tests.update(url=re.compile(r"https?://\S+").fullmatch)
    environment.globals.update(plot=(charts.PLOT_WIDTH, charts.PLOT_HEIGHT), disclosure=describe.DISCLOSURE)
    return environment.get_template(f"{name}.j2").render(
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        **values,
    )


def save_page(path: Path, page: str, chosen: bool) -> Path:
    """Write a page.

    If the user has `chosen` the path, it may be an existing empty file, such as `mktemp` makes.
    """
    if not (chosen and path.is_file() and not path.is_symlink() and not path.stat().st_size):
        require_ours(path)
    write_atomic(path, page)
    return path
