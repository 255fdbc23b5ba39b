//! The `shani` binary, run as people run it.

mod mcp;
mod requests;
#[allow(dead_code)]
mod support;
