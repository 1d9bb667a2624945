"""The result of `diff` as one self-contained HTML page. The page holds names from the user's model."""

import math
import os
import sys
from pathlib import Path

from onnxfuzz.diffing.result import Comparison
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import in_the_way, require_folders, require_ours
from onnxfuzz.report.error_plot import ErrorScale, x_of
from onnxfuzz.report.templates import render, save_page

_IGNORE_ALL = b"*\n"


def write_diff_page(result: Comparison, reports: Path, path: Path | None = None) -> Path:
    """Write the page. By default it goes under `private/` in `reports`, which git and `pack` leave out."""
    return save_page(path or _private_page(reports), render_diff_page(result), chosen=bool(path))


def _private_page(reports: Path) -> Path:
    """Return the page's default path. Its folder gets a .gitignore first, so the page cannot be committed."""
    folder = reports / "private" / "diff"
    page, rules = folder / "index.html", folder / ".gitignore"
    require_folders(reports, folder.parent, folder)
    require_ours(page)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.path.lexists(rules):
        write_atomic(rules, _IGNORE_ALL)
    elif rules.is_symlink() or not rules.is_file() or rules.read_bytes() != _IGNORE_ALL:
        raise in_the_way(rules)
    return page


def render_diff_page(result: Comparison) -> str:
    tensors = result.tensors
    positions = {tensor.name: position for position, tensor in enumerate(tensors)}
    # A node may have several matched tensors. Mark the one to which it adds the most error.
    of_node = sorted((one for one in tensors if one.node == result.node), key=lambda one: -one.added)
    return render(
        "diff",
        result=result,
        scale=ErrorScale((tensor.error for tensor in tensors), result.tolerance),
        xs=[x_of(position, len(tensors)) for position in range(len(tensors))],
        parting=positions[of_node[0].name] if of_node else None,
        worst=[positions[tensor.name] for tensor in result.worst()],
        figure=_figure,
        sortable=lambda error: error if math.isfinite(error) else sys.float_info.max,
    )


def _figure(error: float) -> str:
    if not math.isfinite(error):
        return "\N{INFINITY}"
    return f"{error:.3g}" if error == 0 or 1e-3 <= error < 1e3 else f"{error:.1e}".replace("e-0", "e-")
