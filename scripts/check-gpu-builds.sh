#!/usr/bin/env bash
# Links the cuda feature, and runs the engine on wgpu. Mesa's software Vulkan will do (Debian: mesa-vulkan-drivers).
# The build is too long for CI.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
# Autotuning every shape takes minutes on a software renderer.
export CUBECL_AUTOTUNE_LEVEL="${CUBECL_AUTOTUNE_LEVEL:-minimal}"
vlaprof() { cargo run --quiet --release --all-features -- "$@"; }

vlaprof devices
if ! vlaprof act --device cuda 2> "$out/cuda.txt"; then
    # Without a GPU it has to say why in one line.
    [ "$(wc -l < "$out/cuda.txt")" = 1 ] && grep "CUDA cannot run" "$out/cuda.txt" || exit 1
fi
VLAPROF_TEST_DEVICE=wgpu cargo test --release --all-features -- --test-threads 1 \
    openvla_matches_upstream no_work_leaks_out_of_a_stage_on_wgpu
vlaprof run --device wgpu --model tests/fixtures/openvla --lengths 16,32 --samples 2 --repeats 1 --warmup 1 \
    --out "$out/run"
