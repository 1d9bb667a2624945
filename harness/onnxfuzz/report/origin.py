"""Where this copy of onnxfuzz was installed from, so that a CI job can install the same one."""

import json
import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from onnxfuzz.report.git import git


class InstallOrigin(NamedTuple):
    url: str
    """The address to give to `pip install`."""
    path: Path | None = None
    """The wheel, archive or folder, if the URL names one on this machine."""
    needed_login: bool = False
    """Whether it was installed over SSH or with credentials. `url` uses neither."""


def origin() -> InstallOrigin | None:
    """Return where onnxfuzz came from, or None if it was installed by name, since pip then records no
    address.
    """
    texts = (dist.read_text("direct_url.json") for dist in metadata.distributions(name="onnxfuzz"))
    text = next(filter(None, texts), None)
    if text is None:
        return None
    record = json.loads(text)
    url, inside = record["url"], record.get("subdirectory")
    path = Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
    commit = record.get("vcs_info", {}).get("commit_id", "")
    vcs = record.get("vcs_info", {}).get("vcs", "")
    if path is not None and path.is_dir() and (remote := _remote_with(path, commit or "HEAD")):
        vcs, commit = "git", git("rev-parse", commit or "HEAD", folder=path)
        url, path = remote, None
    address = url if path else _anonymous(url)
    requirement = f"{vcs}+{address}@{commit}" if commit else address
    return InstallOrigin(requirement + (f"#subdirectory={inside}" if inside else ""), path, address != url)


def holds_credentials(source: str) -> bool:
    """Whether a URL in `source` has a literal password or token. A `$` refers to a secret kept elsewhere."""
    return bool(re.search(r"https?://[^/\s$]+@|://[^/\s:]*:[^/\s$]+@", source))


def _remote_with(clone: Path, revision: str) -> str:
    """Return the clone's remote if it has the revision.

    A CI runner can reach that, but not the local clone.
    """
    remote = git("remote", "get-url", "origin", folder=clone)
    is_root = git("rev-parse", "--show-prefix", folder=clone) == ""
    if not (is_root and git("branch", "--remotes", "--contains", revision, "origin/*", folder=clone)):
        return ""
    if short := re.fullmatch(r"([^/:]+):(?!//)/?(.*)", remote):  # As in git@host:owner/name.
        remote = f"ssh://{short[1]}/{short[2]}"
    return remote if urlsplit(remote).scheme in ("https", "http", "ssh", "git+ssh") else ""


def _anonymous(url: str) -> str:
    """Convert a URL to HTTPS without user, password or query.

    A runner has no SSH key, and the job is committed.
    """
    parts = urlsplit(url)._replace(query="")
    if parts.scheme.endswith("ssh"):
        host = re.sub(r"^(alt)?ssh\.(?=git(hub|lab)\.com$)", "", parts.hostname or "")
        return parts._replace(scheme="https", netloc=host).geturl()
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
