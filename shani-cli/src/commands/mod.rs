//! The commands. Each has a module, a variant here, and an arm in [`Command::run`].

mod audit;
mod requests;

use anyhow::Result;
use clap::Subcommand;

use crate::context::Context;

/// How a command that ran to its end came out.
pub enum Outcome {
    Success,
    /// The answer is no: a log fails verification, a change breaks a contract.
    Negative,
}

/// A command's help is the doc comment on its arguments.
#[derive(Subcommand)]
pub enum Command {
    Pending(requests::Pending),
    Show(requests::Show),
    Approve(requests::Approve),
    Deny(requests::Deny),
    #[command(subcommand)]
    Audit(audit::Audit),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Outcome> {
        match self {
            Self::Pending(command) => command.run(context),
            Self::Show(command) => command.run(context),
            Self::Approve(command) => command.run(context),
            Self::Deny(command) => command.run(context),
            Self::Audit(command) => command.run(context),
        }
    }
}
