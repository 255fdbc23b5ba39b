//! The note that goes with a person's act.

use clap::Args;

#[derive(Args)]
pub struct Note {
    /// Why. It is audited, and shown to a caller who is denied or aborted
    #[arg(long, visible_alias = "reason", value_name = "TEXT")]
    note: Option<String>,
}

impl Note {
    pub fn text(&self) -> &str {
        self.note.as_deref().unwrap_or_default()
    }
}
