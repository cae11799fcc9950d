# Builds the wheels for a tag, and runs each. It publishes nothing: they are the run's artifacts.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04, flags: --features cuda }
          - { name: linux-aarch64, runner: ubuntu-24.04-arm, flags: --features cuda }
          - { name: macos-arm64, runner: macos-15 }
          - { name: macos-x86_64, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --strip --out dist ${{ matrix.flags }}
          manylinux: "2_28"
      - run: scripts/check-wheel.sh dist/*.whl
      - if: runner.os == 'Linux'
        run: scripts/check-cuda-wheel.sh dist/*.whl
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.name }}
          path: dist
