#!/usr/bin/env bash
# Written by `onnxfuzz init`. Builds the runtime from the working folder into a new Python environment, $1.
# The nightly job runs this once. The job for a pull request also runs it in a checkout of the merge base.
set -euo pipefail
python -m venv "$1"
# shellcheck source=/dev/null
source "$1/bin/activate"
pip install onnx
# A module that is not installed is imported from the checkout that this environment was built from.
pwd >"$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/checkout.pth"

# >>> YOUR BUILD STEP: replace these lines with whatever builds the runtime and installs it with pip.
# For an engine `exec:COMMAND`, build the program in the working folder, where the command expects it.
if [ -f pyproject.toml ] || [ -f setup.py ]; then
  pip install .
fi
# <<< END OF YOUR BUILD STEP
