name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # apidiff and test/upgrade need the last release
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: |
            **/go.sum
            internal/localcluster/controlplane/_program/program.sum
      - name: Keep the built control plane and tools
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/vane
            ~/.cache/go-build-tools
          key: tools-${{ runner.os }}-${{ hashFiles('Makefile', 'internal/localcluster/controlplane/recipe.go', 'internal/localcluster/controlplane/build.go', 'internal/localcluster/controlplane/_program/*') }}
      - run: .ci/run
        env:
          CHROMIUM: google-chrome # Ubuntu lets this one use its sandbox
