"""The `pack` and `unpack` commands, which a CI job uses to save and restore a night's results."""

import os
from pathlib import Path

import click

from onnxfuzz.cli.options import corpus_option, reports_option
from onnxfuzz.cli.output import warn

folder_argument = click.argument("folder", type=click.Path(file_okay=False, path_type=Path))


@click.command("pack")
@folder_argument
@click.option("--disclose", is_flag=True, help="Include memory errors unencrypted, for a private repository.")
@corpus_option
@reports_option
def pack_command(folder: Path, disclose: bool, corpus: Path, reports: Path) -> None:
    """Gather what a CI job may cache and upload.

    The new FOLDER gets the reports without their memory errors. If ONNXFUZZ_PASSPHRASE is set, it also gets
    the corpus, the pending cases and all findings, encrypted. It never gets reports/private.
    """
    from onnxfuzz.report.pack import PASSPHRASE, pack

    for note in pack(folder, corpus, reports, os.environ.get(PASSPHRASE, "").strip(), disclose):
        warn(note)


@click.command("unpack")
@folder_argument
@corpus_option
@reports_option
def unpack_command(folder: Path, corpus: Path, reports: Path) -> None:
    """Restore the corpus and the findings from a pack.

    ONNXFUZZ_PASSPHRASE decrypts the encrypted part. Existing files are not overwritten.
    """
    from onnxfuzz.report.pack import PASSPHRASE, unpack

    for note in unpack(folder, corpus, reports, os.environ.get(PASSPHRASE, "").strip()):
        warn(note)
