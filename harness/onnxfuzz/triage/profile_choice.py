"""Which profiles a command uses: those of `--profile`, or else those that `known.toml` names."""

from collections.abc import Sequence
from pathlib import Path

from onnxfuzz.engines import registry
from onnxfuzz.engines.profile import Profile
from onnxfuzz.errors import BadInput
from onnxfuzz.triage.known import read_decisions


def chosen_profiles(option: Sequence[str], specs: Sequence[str], reports: Path | None) -> list[Profile]:
    """Return the profiles to use. `specs` are the engines that the command was given, if any."""
    if option or reports is None:
        return [_for_one_of(Path(name), specs) for name in option if name != "none"]
    return [standing_profile(reports / name) for name in read_decisions(reports / "known.toml").profiles]


def standing_profile(path: Path) -> Profile:
    """Read a profile for `known.toml`. It applies to every later command, so it must name its engine."""
    if not (profile := _for_one_of(path, ())).engine:
        raise BadInput(f'{path}: a profile in known.toml must name its engine, as in engine = "backend:mine"')
    return profile


def _for_one_of(path: Path, specs: Sequence[str]) -> Profile:
    from onnxfuzz.engines.profile_file import read_profile  # Imported late, because it imports every kernel.

    profile, names = read_profile(path), [registry.parse(spec).name for spec in specs]
    if names and not any(map(profile.is_for, names)):
        raise BadInput(f"{path} is the profile of {profile.engine}, and not of {' or '.join(names)}")
    return profile
