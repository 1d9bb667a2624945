# Each shard starts from the state of the last night. The merge job folds them together, decides whether the
# night failed, and keeps the state for the next.
name: Nightly fuzzing

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: How long each shard runs
        default: 30m

permissions:
  contents: read

concurrency:
  group: nightly-fuzzing

env:
  ORT_DISABLE_TELEMETRY: "1"
  STATE: |
    corpus/work
    reports/findings
    reports/nights
    reports/pending
    reports/runs
    reports/sightings.json

jobs:
  fuzz:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        engine: [onnxruntime, openvino, tract, tvm, litert]
        shard: [1, 2]
        include:
          - {engine: litert, targets: tflite-div tflite-lstm}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$PACKAGE"
        env:
          PACKAGE: ${{ matrix.engine == 'onnxruntime' && '.' || format('.[{0}]', matrix.engine) }}
      - uses: actions/cache/restore@v6
        with:
          path: ${{ env.STATE }}
          key: onnxfuzz-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: onnxfuzz-
      - name: Fuzz
        run: >-
          onnxfuzz ci ${{ matrix.targets }} --engine "$ENGINE" --time "$DURATION" --seed "$SEED" --jobs "$(nproc)"
          --fail-on never
        env:
          ENGINE: ${{ matrix.engine }}
          DURATION: ${{ inputs.time || '30m' }}
          SEED: ${{ github.run_number }}${{ matrix.shard }}
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: shard-${{ matrix.engine }}-${{ matrix.shard }}
          path: |
            corpus/work
            reports
          retention-days: 3

  merge:
    needs: fuzz
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/cache/restore@v6
        with:
          path: ${{ env.STATE }}
          key: onnxfuzz-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: onnxfuzz-
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - name: Merge
        run: onnxfuzz ci --merge shards
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() }}
        with:
          path: ${{ env.STATE }}
          key: onnxfuzz-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: reports
      - name: Leave out the known findings, whose suppression code scanning ignores
        if: ${{ !cancelled() && hashFiles('reports/onnxfuzz.sarif') != '' }}
        run: jq 'del(.runs[].results[] | select(.suppressions))' reports/onnxfuzz.sarif >alerts.sarif
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('alerts.sarif') != '' }}
        with:
          sarif_file: alerts.sarif
          category: onnxfuzz
