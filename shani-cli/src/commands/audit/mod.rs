//! `audit`.

use std::io::Write;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use shani_core::{log::VerifyError, text::Plain};

use super::Outcome;
use crate::{
    context::Context,
    output::{BAD, GOOD},
};

/// Read, verify and export the audit log
#[derive(Subcommand)]
pub enum Audit {
    /// Check that no record was changed, removed or cut off
    Verify,
}

impl Audit {
    pub fn run(self, context: &Context) -> Result<Outcome> {
        match context.log()?.verify() {
            Ok(log) => {
                context.print(&json!({ "verified": true, "records": log.records }), |out| {
                    writeln!(out, "{GOOD}Verified{GOOD:#} {} records.", log.records)
                })?;
                Ok(Outcome::Success)
            }
            Err(VerifyError::Failed { record, reason }) => {
                let failure = json!({ "verified": false, "record": record, "reason": reason });
                context.print(&failure, |out| {
                    writeln!(out, "{BAD}Not verified:{BAD:#} {}", Plain(&reason))
                })?;
                Ok(Outcome::Negative)
            }
            Err(VerifyError::Unreadable(error)) => Err(error.into()),
        }
    }
}
