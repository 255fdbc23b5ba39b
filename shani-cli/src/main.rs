//! The `shani` command.

fn main() {}
