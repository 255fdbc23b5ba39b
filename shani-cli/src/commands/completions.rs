//! `completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Outcome;
use crate::Cli;

/// Print a completion script for a shell
#[derive(Args)]
#[command(after_help = "Example:\n  source <(shani completions bash)")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<Outcome> {
        // Written to memory first, because the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "shani", &mut script);
        io::stdout().write_all(&script)?;
        Ok(Outcome::Success)
    }
}
