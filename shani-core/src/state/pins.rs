//! The definitions that MCP servers' tools are held to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::audit::{Event, Record};

/// The latest pinned definition, by server and tool.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pins(BTreeMap<String, BTreeMap<String, String>>);

impl Pins {
    /// A tool's definition, as canonical JSON.
    pub fn get(&self, server: &str, tool: &str) -> Option<&str> {
        self.0.get(server)?.get(tool).map(String::as_str)
    }

    pub(super) fn apply(&mut self, record: &Record) {
        if let (Event::Pinned { server, definition, .. }, Some(tool)) =
            (&record.event, &record.tool)
        {
            self.0.entry(server.clone()).or_default().insert(tool.clone(), definition.clone());
        }
    }
}
