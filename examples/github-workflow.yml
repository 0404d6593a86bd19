# Copy this to .github/workflows/ in the repository that holds your sandbox's configuration.
# It expects threat-model.yaml, and sandbox.sh, which runs its arguments in the sandbox.
name: sandcheck

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # runtimes change, and accepted risks expire

permissions:
  contents: read

jobs:
  sandcheck:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
      actions: read # code scanning needs it in a private repository
      security-events: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Clone sandcheck
        env:
          REPOSITORY: ${{ vars.SANDCHECK_REPOSITORY }} # the URL of your copy
          COMMIT: ${{ vars.SANDCHECK_COMMIT }}
        run: |
          git clone --quiet "${REPOSITORY:?set the variable SANDCHECK_REPOSITORY}" "$RUNNER_TEMP/sandcheck"
          git -C "$RUNNER_TEMP/sandcheck" checkout --quiet "${COMMIT:?set the variable SANDCHECK_COMMIT}"

      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false

      - name: Install sandcheck and its probe
        run: go install -C "$RUNNER_TEMP/sandcheck" ./cmd/...

      - name: Install the sandbox's runtime
        run: sudo apt-get update && sudo apt-get install --yes bubblewrap

      # Ubuntu's AppArmor policy restricts them, and both the lab and bubblewrap need them.
      - name: Allow user namespaces on this runner
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0

      # The gate: it fails unless the outcome is "passed".
      - name: Check the sandbox
        id: check
        run: sandcheck run --model threat-model.yaml --name agent --record sandcheck.json -- ./sandbox.sh

      - name: Write the reports
        id: reports
        if: ${{ !cancelled() && hashFiles('sandcheck.json') != '' }}
        run: |
          sandcheck report sandcheck.json --format markdown >> "$GITHUB_STEP_SUMMARY"
          sandcheck report sandcheck.json --format sarif > sandcheck.sarif
          sandcheck report sandcheck.json --format html > sandcheck.html

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.reports.outcome == 'success' }}
        with:
          name: sandcheck
          path: |
            sandcheck.json
            sandcheck.html

      # Remove this step where code scanning is not enabled.
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && steps.reports.outcome == 'success' }}
        with:
          sarif_file: sandcheck.sarif
