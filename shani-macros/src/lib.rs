//! The procedural macros behind the `shani` crate.
