#!/usr/bin/env bash
# Installs in every way that the README names, with cargo and with pip, and runs the default job with each, offline.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
out=$(mktemp -d)
# The archive has no commit to stamp, and cargo would reuse that finding for the next build here.
trap 'rm -rf "$out"; touch "$repository/build.rs"' EXIT
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$repository/target}"

cargo package --workspace --locked --no-verify
version=$(cargo pkgid --package vlaprof | sed 's/.*[#@]//')
archive="$CARGO_TARGET_DIR/package/vlaprof-$version.crate"
echo "The package has $(wc -c < "$archive") bytes."
[ "$(wc -c < "$archive")" -lt 10000000 ]
tar -xzf "$archive" -C "$out"
# The workspace's other crates are not on crates.io yet, so their archives stand in for it.
patches=()
for folder in crates/*; do
    crate=vlaprof-$(basename "$folder")
    tar -xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate" -C "$out"
    patches+=(--config "patch.crates-io.$crate.path='$out/$crate-$version'")
done
cargo install --locked --root "$out/from-archive" --path "$out/vlaprof-$version" "${patches[@]}"
cargo install --locked --root "$out/from-git" --git "file://$repository"
for root in from-archive from-git; do
    mkdir "$out/$root/empty"
    (cd "$out/$root/empty" && HF_HUB_OFFLINE=1 ../bin/vlaprof run | tail -n 1)
done

python3 -m pip wheel -q --no-deps --wheel-dir "$out/wheels" .
for source in "$out"/wheels/*.whl "$repository" "git+file://$repository"; do
    scripts/check-wheel.sh "$source"
done
