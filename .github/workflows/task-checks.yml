# Runs the least that covers a pull request: the checks and Oracle runs that `make harbor-plan` names.
name: task checks

on: pull_request

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Allow the embedded sandbox its user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Plan
        run: make harbor-plan
      - name: Run the plan
        run: |
          .venv/bin/liftbench plan --base="$BASE" --jq '.steps[].command' >"$RUNNER_TEMP/plan.sh"
          PATH=$PWD/.venv/bin:$PATH bash -ex "$RUNNER_TEMP/plan.sh"
