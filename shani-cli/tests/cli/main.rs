//! The `shani` binary, run as people run it.

mod diff;
mod mcp;
mod requests;
#[allow(dead_code)]
mod support;
