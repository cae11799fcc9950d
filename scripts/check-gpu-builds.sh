#!/usr/bin/env bash
# Links the cuda feature, and runs the engine on wgpu. Mesa's software Vulkan will do (Debian: mesa-vulkan-drivers).
# The build is too long for CI.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
# Mesa complains on stderr without it.
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-$out}"
# Without autotuning, which is far too slow on a software renderer.
build=(--release --no-default-features --features cuda,wgpu)
vlaprof() { cargo run --quiet "${build[@]}" -- "$@"; }

VLAPROF_TEST_DEVICE=wgpu cargo test "${build[@]}" -- --test-threads 1 \
    openvla_matches_upstream on_wgpu what_cuda_lacks_is_said_in_one_line
vlaprof devices
if ! vlaprof act --device cuda > /dev/null 2> "$out/cuda.txt"; then
    # Without a GPU it has to say why in one line.
    [ "$(wc -l < "$out/cuda.txt")" = 1 ] && grep "CUDA cannot run" "$out/cuda.txt" || exit 1
fi
