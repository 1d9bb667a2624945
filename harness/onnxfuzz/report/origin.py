"""Where this copy of onnxfuzz was installed from, so that a CI job can install the same one."""

import json
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from onnxfuzz.report.git import git


class Origin(NamedTuple):
    url: str
    """As pip takes it."""
    path: Path | None = None
    """The wheel, archive or folder, if the URL names one on this machine."""


def origin() -> Origin | None:
    """None for a copy that was installed by name, of which pip keeps no address."""
    texts = (dist.read_text("direct_url.json") for dist in metadata.distributions(name="onnxfuzz"))
    text = next(filter(None, texts), None)
    if text is None:
        return None
    record = json.loads(text)
    url, inside = record["url"], record.get("subdirectory")
    path = Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
    commit = record.get("vcs_info", {}).get("commit_id", "")
    if path is not None and path.is_dir() and (pushed := _pushed(path, commit or "HEAD")):
        return Origin(pushed)
    if commit:
        url = f"{record['vcs_info']['vcs']}+{url}@{commit}"
    return Origin(url + (f"#subdirectory={inside}" if inside else ""), path)


def _pushed(clone: Path, revision: str) -> str:
    """A runner cannot reach a clone on this machine, but it can reach the same commit on its remote."""
    remote = git("remote", "get-url", "origin", folder=clone)
    is_root = git("rev-parse", "--show-prefix", folder=clone) == ""
    if not (is_root and git("branch", "--remotes", "--contains", revision, "origin/*", folder=clone)):
        return ""
    if "://" not in remote and ":" in remote:  # As in git@host:owner/name.
        remote = "ssh://" + remote.replace(":", "/", 1)
    parts = urlsplit(remote)
    if parts.scheme not in ("https", "http", "ssh"):
        return ""
    if parts.scheme != "ssh":  # What comes before the host is a password or a token.
        parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    return f"git+{parts.geturl()}@{git('rev-parse', revision, folder=clone)}"
