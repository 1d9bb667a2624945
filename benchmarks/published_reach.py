"""After `init`, how many of onnxruntime's published bugs a campaign meets, and what its corpus reaches.

A bug counts only if a case of the campaign has failed, and triage has put that failure down to the bug.
"""

import argparse
import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

from campaigns import project, run_for

from onnxfuzz.campaign.census import take_census
from onnxfuzz.campaign.settings import Settings

ENGINE = "onnxruntime"


def published_at(commit: str) -> dict[str, str]:
    """The name of each bug in that commit's catalogue, by id. Deliberate deviations are not bugs."""
    command = ["git", "archive", commit, f"harness/onnxfuzz/catalogue/{ENGINE}"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        files = (tar.extractfile(member) for member in tar if member.name.endswith(".json"))
        records = [json.load(file) for file in files if file]
    return {one["finding"]["id"]: one["name"] for one in records if not one.get("deliberate")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="the seed of each campaign")
    parser.add_argument("--cpu-seconds", type=float, default=300)
    parser.add_argument("--commit", default="00c01ac", help="whose catalogue says which bugs count")
    parser.add_argument("--keep", type=Path, help="keep each campaign's folder in this one")
    parser.add_argument("--no-replay", action="store_true", help="skip measuring what the corpus reaches")
    arguments = parser.parse_args()
    bugs = published_at(arguments.commit)
    for seed in arguments.seeds:
        with project(arguments.keep, f"published-{seed}") as folder:
            init = [sys.executable, "-m", "onnxfuzz", "init", "--source", "onnxfuzz"]
            subprocess.run(init, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            settings = Settings(seed=seed, corpus=folder / "corpus", reports=folder / "reports")
            summary, found = run_for(settings, arguments.cpu_seconds)
            met = {bugs[name]: second for name, second in found.items() if name in bugs}
            print(
                f"seed {seed}: met {len(met)} of {len(bugs)} bugs in {arguments.cpu_seconds:g} CPU seconds, "
                f"and {len(found) - len(met)} other findings. {summary.models:,} models reached "
                f"{summary.blocks[ENGINE]:,} blocks. {summary.waiting} failures still waited, "
                f"{summary.dropped} were dropped, and onnxfuzz failed on {summary.faults} cases."
            )
            print("  met:", ", ".join(f"{name} ({second:.0f} s)" for name, second in met.items()))
            print("  not met:", ", ".join(sorted(set(bugs.values()) - met.keys())), flush=True)
            if not arguments.no_replay:
                census = take_census(ENGINE, settings.corpus)
                idle = sorted(name for name, fired in census.optimisers.items() if not fired)
                print(
                    f"  its corpus of {census.cases:,} cases reaches {census.blocks:,} blocks, and fires "
                    f"{len(census.optimisers) - len(idle)} of {len(census.optimisers)} optimisers"
                )
                print("  never fired:", ", ".join(idle), flush=True)


if __name__ == "__main__":
    main()
