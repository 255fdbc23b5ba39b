# The default features pull in no framework.
if cargo tree -p shani --edges normal --prefix none | grep -E '^(rig|rmcp)[ -]'; then
    exit 1
fi

# Only these tests need the frameworks' clients and mocks, so those are no dev-dependencies.
cargo test -p shani --test frameworks \
    --features rig,rig-agent/derive,rig-core/test-utils,rmcp,rmcp/client,rmcp/macros,rmcp/transport-io

cargo run --example dispatch
