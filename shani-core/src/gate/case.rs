//! A call as it is put before the gate.

use std::{borrow::Cow, sync::Arc};

use super::{Agent, Visit};
use crate::{
    id::DecisionId,
    identity::Provenance,
    monitor::Control,
    policy::{Denial, Policy},
    proposal::{Call, Proposal},
};

pub(super) struct Case {
    pub agent: Agent,
    pub call: Arc<Call>,
    /// The call as it is recorded, or why it cannot be.
    pub proposal: Result<Proposal, Denial>,
    pub description: Cow<'static, str>,
    /// The governed body that makes this call.
    pub parent: Option<Arc<Control>>,
    pub visit: Option<Arc<dyn Visit>>,
}

impl Case {
    pub fn tool(&self) -> &str {
        &self.call.declaration().name
    }

    pub fn parent_decision(&self) -> Option<DecisionId> {
        let enclosing = self.parent.as_ref().map(|control| control.ado.decision_id);
        enclosing.or_else(|| self.visit.as_ref()?.parent())
    }

    /// Checks the evidence's signatures, which is slow enough to keep off the writer.
    pub fn provenance(&self, policy: &Policy) -> Vec<Provenance> {
        let items = self.call.evidence_items().iter();
        items.map(|item| Provenance::of(item, self.call.target_text(), policy)).collect()
    }
}
