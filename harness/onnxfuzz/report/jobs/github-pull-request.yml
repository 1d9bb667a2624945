# Written by `onnxfuzz init`. A pull request fails only for bugs that its merge base does not have.
name: onnxfuzz on pull requests

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: onnxfuzz-${{ github.ref }}
  cancel-in-progress: true

env:
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 180
{% if folder %}
    defaults:
      run:
        working-directory: << folder | scalar >>
{% endif %}
    steps:
      # This checks out the pull request as merged into its target, so the first parent is the merge base.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "<< python >>"
      - name: Install
        run: << install | scalar >>
      - name: Build the runtime and its merge base
        # Your build step goes in << build_script >>.
        run: |
          << build_both("$RUNNER_TEMP", "HEAD^1") | indent(10) >>
      - name: Fuzz
        id: fuzz
        run: |
          << compare("$RUNNER_TEMP") | indent(10) >>
      # A pull request's code gets no secret, so in a public repository this pack leaves memory errors out.
      - name: Pack
        id: pack
        if: ${{ failure() && steps.fuzz.outcome == 'failure' }}
        run: onnxfuzz pack "$RUNNER_TEMP/onnxfuzz" ${{ github.event.repository.private && '--disclose' || '' }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        with:
          name: reports
          path: ${{ runner.temp }}/onnxfuzz
