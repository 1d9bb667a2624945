# Written by `onnxfuzz init`. A night fails only for a finding that is new or has come back.
# GitHub turns a public repository's schedule off after 60 days without activity.
name: onnxfuzz

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: onnxfuzz

env:
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: << 180 if own_build else 60 >>
    permissions:
      actions: read
      contents: read
      security-events: write
{% if folder %}
    defaults:
      run:
        working-directory: << folder | scalar >>
{% endif %}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "<< python >>"
      - name: Install
        run: << install | scalar >>
{% if own_build %}
      - name: Build the runtime
        # Your build step goes in << build_script >>.
        run: bash << build_script >> "$RUNNER_TEMP/head"
{% endif %}
      - uses: actions/cache/restore@v6
        with:
          path: ${{ runner.temp }}/onnxfuzz
          key: onnxfuzz-pack-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: onnxfuzz-pack-
      - name: Unpack the last night
        run: onnxfuzz unpack "$RUNNER_TEMP/onnxfuzz" && rm -rf "$RUNNER_TEMP/onnxfuzz"
        env:
          ONNXFUZZ_PASSPHRASE: ${{ secrets.ONNXFUZZ_PASSPHRASE }}
      - name: Fuzz
        id: fuzz
        run: << night("$RUNNER_TEMP") | scalar >>
      # Anyone can read a public repository's artifacts and, from a pull request, its caches. They take only
      # this pack, which holds memory errors and the corpus encrypted, or not at all if the secret is not set.
      - name: Pack
        id: pack
        if: ${{ !cancelled() && steps.fuzz.outcome != 'skipped' }}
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
        continue-on-error: true # A private repository may have no code scanning.
        with:
          sarif_file: << (folder ~ "alerts.sarif") | scalar >>
          category: onnxfuzz
