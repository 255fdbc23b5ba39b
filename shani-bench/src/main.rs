//! Times shani beside its peers and floors, and prints Markdown tables. Start it with `./run`.

mod measure;
mod parts;
mod peer;
mod report;
mod stage;

use std::{env, process::Command};

use anyhow::{Context, Result, ensure};

use parts::{HELPERS, PARTS};

/// Names the part or helper that a copy of this program is to be.
const ROLE: &str = "SHANI_BENCH_ROLE";

/// This program, as one of the [`PARTS`] or [`HELPERS`].
fn this_program_as(role: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.env(ROLE, role);
    Ok(command)
}

fn main() -> Result<()> {
    if let Ok(role) = env::var(ROLE) {
        let found = PARTS.iter().chain(HELPERS).find(|(name, _)| *name == role);
        return found.context("no such role")?.1();
    }
    let all: Vec<_> = PARTS.iter().map(|(name, _)| name.to_string()).collect();
    let named: Vec<_> = env::args().skip(1).collect();
    ensure!(named.iter().all(|name| all.contains(name)), "the parts are {}", all.join(", "));

    let mut failed = Vec::new();
    // A process each, so that no part inherits another's memory, threads or installed gate.
    for part in if named.is_empty() { all } else { named } {
        report::heading(&part);
        if !this_program_as(&part)?.env_remove("SHANI_STORE").status()?.success() {
            failed.push(part);
        }
    }
    ensure!(failed.is_empty(), "these parts broke: {}", failed.join(", "));
    Ok(())
}
