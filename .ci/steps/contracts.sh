# The contract guard's example, and its tests that need the `http` feature.
output=$(cargo run --quiet --example contract_guard)
echo "$output"
# Of its four calls, only the added field and the deprecation without `strict` reach the body.
[ "$(grep -c 'the body runs' <<<"$output")" = 2 ]

cargo test --features http --test guard http::
