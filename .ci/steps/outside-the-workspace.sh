# The fuzz targets and the benchmark's peers, which are crates of their own.
rustfmt --check --edition 2024 $(git ls-files 'fuzz/*.rs' 'shani-bench/peers/*.rs')
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target} CARGO_PROFILE_DEV_DEBUG=false
for manifest in fuzz/Cargo.toml shani-bench/peers/*/Cargo.toml; do
    cargo clippy --quiet --all-targets --manifest-path "$manifest" -- -D warnings
done
