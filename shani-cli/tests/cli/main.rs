//! The `shani` binary, run as people run it.

mod diff;
mod mcp;
mod policy;
mod requests;
#[allow(dead_code)]
mod support;
mod web;
