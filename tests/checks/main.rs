//! Functions held against the policy: while compiling, and when a gate opens.

mod diagnostics;
mod project;
mod rebuilding;
mod start_up;
