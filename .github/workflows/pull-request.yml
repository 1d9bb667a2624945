name: Pull request

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: pull-request-${{ github.ref }}
  cancel-in-progress: true

env:
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      # The tests of Arm and WebGPU install their emulator and driver with it.
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: make test

  lowest:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: make test-lowest

  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - run: pip install .
      # A change to onnxfuzz is not to blame for the runtime's bugs, so they are inherited and fail nothing.
      - id: fuzz
        run: onnxfuzz ci --time 3m --seed 1 --jobs "$(nproc)" --baseline onnxruntime
      # A pull request's code gets no secret, so this pack leaves memory errors out.
      - name: Pack
        id: pack
        if: ${{ failure() && steps.fuzz.outcome == 'failure' }}
        run: onnxfuzz pack "$RUNNER_TEMP/onnxfuzz"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        with:
          name: reports
          path: ${{ runner.temp }}/onnxfuzz
