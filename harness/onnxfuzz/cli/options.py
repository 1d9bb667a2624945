"""The options that several commands share."""

from pathlib import Path

import click

_FOLDER = click.Path(file_okay=False, path_type=Path)

engine_option = click.option(
    "--engine",
    "engines",
    multiple=True,
    default=("onnxruntime",),
    metavar="ENGINE",
    help="The runtime to test; repeat for several. `onnxfuzz doctor` lists them.  [default: onnxruntime]",
)
reports_option = click.option(
    "--reports", type=_FOLDER, default="reports", show_default=True, help="Where findings are kept."
)
corpus_option = click.option(
    "--corpus", type=_FOLDER, default="corpus", show_default=True, help="Where the corpus is kept."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
asan_option = click.option("--asan", is_flag=True, help="Run the engine under AddressSanitizer's runtime.")
