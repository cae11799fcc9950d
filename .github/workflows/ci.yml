# Runs every check of .ci/run. A run on main fills the cache that pull requests start from.
name: ci

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    # Ubuntu has Chromium only as a snap, which cannot read the tests' temporary folders.
    container: rust:1.95-trixie
    timeout-minutes: 120
    env:
      CARGO_TARGET_DIR: target
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/cache@v6
        with:
          path: |
            target
            /usr/local/cargo/registry
          key: rust-1.95-${{ hashFiles('Cargo.lock', 'Cargo.toml', 'tests/requirements*.txt') }}
          restore-keys: rust-1.95-
      # In a container the checkout belongs to another user, and git would refuse to name its commit.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
