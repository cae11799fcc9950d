#!/usr/bin/env bash
# On a real NVIDIA GPU: parity with upstream, then openvla-7b and smolvla beside PyTorch.
# The active Python needs CUDA builds of torch, timm, transformers and lerobot; the GPU needs 24 GB.
set -euo pipefail
cd "$(dirname "$0")/.."
out="${1:-runs/cuda}"
vlaprof() { cargo run --quiet --release --features cuda -- "$@"; }

VLAPROF_TEST_DEVICE=cuda cargo test --release --features cuda --test cli -- --test-threads 1 _match
vlaprof run benches/cuda.toml --out "$out"
