#!/usr/bin/env bash
# Links the cuda feature, and runs the engine on wgpu. Mesa's software Vulkan will do (Debian: mesa-vulkan-drivers).
# The build is too long for CI.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
# Mesa complains on stderr without it.
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-$out}"
build=(--release --features cuda,wgpu)
vlaprof() { cargo run --quiet "${build[@]}" -- "$@"; }

VLAPROF_TEST_DEVICE=wgpu cargo test "${build[@]}" -- --test-threads 1 _match on_wgpu nvidia::cuda
vlaprof devices
if ! vlaprof act --device cuda > /dev/null 2> "$out/cuda.txt"; then
    # Without a GPU it has to say why in one line.
    [ "$(wc -l < "$out/cuda.txt")" = 1 ] && grep "CUDA cannot run" "$out/cuda.txt" || exit 1
fi
