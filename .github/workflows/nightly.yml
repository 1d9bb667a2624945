# Each shard starts from the state of the last night. The merge job folds them together, decides whether the
# night failed, and keeps the state for the next.
# GitHub turns a public repository's schedule off after 60 days without activity.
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
          path: ${{ runner.temp }}/onnxfuzz
          key: onnxfuzz-pack-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: onnxfuzz-pack-
      - name: Unpack the last night
        run: onnxfuzz unpack "$RUNNER_TEMP/onnxfuzz" && rm -rf "$RUNNER_TEMP/onnxfuzz"
        env:
          ONNXFUZZ_PASSPHRASE: ${{ secrets.ONNXFUZZ_PASSPHRASE }}
      # A new memory error fails its shard, because without the secret it does not reach the merge job.
      - name: Fuzz
        id: fuzz
        run: >-
          onnxfuzz ci ${{ matrix.targets }} --engine "$ENGINE" --time "$DURATION" --seed "$SEED" --jobs "$(nproc)"
          --fail-on critical
        env:
          ENGINE: ${{ matrix.engine }}
          DURATION: ${{ inputs.time || '30m' }}
          SEED: ${{ github.run_number }}${{ matrix.shard }}
      # Anyone can read a public repository's artifacts and, from a pull request, its caches. They take only
      # this pack, which holds memory errors and the corpus encrypted, or not at all if the secret is not set.
      - name: Pack
        id: pack
        if: ${{ !cancelled() && steps.fuzz.outcome != 'skipped' }}
        run: onnxfuzz pack "$RUNNER_TEMP/onnxfuzz" ${{ github.event.repository.private && '--disclose' || '' }}
        env:
          ONNXFUZZ_PASSPHRASE: ${{ secrets.ONNXFUZZ_PASSPHRASE }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        with:
          name: shard-${{ matrix.engine }}-${{ matrix.shard }}
          path: ${{ runner.temp }}/onnxfuzz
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
          path: ${{ runner.temp }}/onnxfuzz
          key: onnxfuzz-pack-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: onnxfuzz-pack-
      - name: Unpack the last night
        run: onnxfuzz unpack "$RUNNER_TEMP/onnxfuzz" && rm -rf "$RUNNER_TEMP/onnxfuzz"
        env:
          ONNXFUZZ_PASSPHRASE: ${{ secrets.ONNXFUZZ_PASSPHRASE }}
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: packs
      - name: Unpack the shards
        run: |
          find packs -name pack.json -printf '%h\n' | while read -r pack; do
            shard="shards/$(basename "$pack")"
            onnxfuzz unpack "$pack" --corpus "$shard/corpus" --reports "$shard/reports"
          done
        env:
          ONNXFUZZ_PASSPHRASE: ${{ secrets.ONNXFUZZ_PASSPHRASE }}
      - name: Merge
        id: merge
        run: onnxfuzz ci --merge shards
      - name: Pack
        id: pack
        if: ${{ !cancelled() && steps.merge.outcome != 'skipped' }}
        run: onnxfuzz pack "$RUNNER_TEMP/onnxfuzz" ${{ github.event.repository.private && '--disclose' || '' }}
        env:
          ONNXFUZZ_PASSPHRASE: ${{ secrets.ONNXFUZZ_PASSPHRASE }}
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        with:
          path: ${{ runner.temp }}/onnxfuzz
          key: onnxfuzz-pack-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        with:
          name: reports
          path: ${{ runner.temp }}/onnxfuzz
      - name: Leave out the known findings, whose suppression code scanning ignores
        id: alerts
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        run: jq 'del(.runs[].results[] | select(.suppressions))' reports/onnxfuzz.sarif >alerts.sarif
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && steps.alerts.outcome == 'success' }}
        with:
          sarif_file: alerts.sarif
          category: onnxfuzz
