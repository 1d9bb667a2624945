# Written by `onnxfuzz init`. A night fails only for a finding that is new or has come back.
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
  STATE: |
{% for path in state %}
    << folder >><< path >>
{% endfor %}

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 60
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
      - uses: actions/cache/restore@v6
        with:
          path: ${{ env.STATE }}
          key: onnxfuzz-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: onnxfuzz-
      - name: Fuzz
        run: onnxfuzz ci --time 30m --jobs "$(nproc)"
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() }}
        with:
          path: ${{ env.STATE }}
          key: onnxfuzz-${{ github.run_id }}-${{ github.run_attempt }}
      # Anyone can download a public repository's artifacts. Set the secret to get these findings encrypted.
      - name: Keep memory errors out of the artifact
        id: withhold
        if: ${{ !cancelled() && !github.event.repository.private }}
        shell: bash
        env:
          PASSPHRASE: ${{ secrets.ONNXFUZZ_PASSPHRASE }}
        run: |
          if [ -n "$PASSPHRASE" ] && [ -d reports/findings ]; then
            tar -cz reports/findings | gpg --batch --symmetric --passphrase "$PASSPHRASE" -o reports/findings.tgz.gpg
          fi
          onnxfuzz list --json | jq -r '.[] | select(.severity == "critical") | .path' | xargs rm -rf reports/pending
          onnxfuzz report
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.withhold.outcome != 'failure' }}
        with:
          name: reports
          path: << (folder ~ "reports") | scalar >>
      - name: Leave out the known findings, whose suppression code scanning ignores
        id: alerts
        if: ${{ !cancelled() }}
        run: jq 'del(.runs[].results[] | select(.suppressions))' reports/onnxfuzz.sarif >alerts.sarif
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && steps.alerts.outcome == 'success' }}
        continue-on-error: true # A private repository may have no code scanning.
        with:
          sarif_file: << (folder ~ "alerts.sarif") | scalar >>
          category: onnxfuzz
