# Publishes the sidecar under each commit of main, where `make eval-image` looks for it.
name: sidecar image

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  publish:
    # SIDECAR_REPOSITORY is a repository variable: the `registry` of [sidecars.jacobian] in liftbench.toml.
    if: vars.SIDECAR_REPOSITORY != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      REPOSITORY: ${{ vars.SIDECAR_REPOSITORY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Set up
        run: make .venv/.runtime
      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: printenv REGISTRY_TOKEN | docker login "${REPOSITORY%%/*}" --username "$REGISTRY_USER" --password-stdin
      - name: Build and push
        run: .venv/bin/liftbench image jacobian --push "$REPOSITORY" >>"$GITHUB_STEP_SUMMARY"
