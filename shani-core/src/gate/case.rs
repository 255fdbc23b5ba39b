//! A call as it is put before the gate.

use std::{borrow::Cow, sync::Arc};

use jiff::{SignedDuration, Timestamp};

use super::{Agent, Visit};
use crate::{
    id::DecisionId,
    monitor::Control,
    policy::{Denial, EvidenceSource, Policy},
    proposal::{Call, Evidence, Proposal},
};

const EVIDENCE_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// How far ahead of the store's clock a source's may be.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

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

/// What stands behind an item of evidence.
#[derive(Clone, Copy)]
pub(crate) enum Provenance {
    Unknown,
    HostCode,
    Signed(Timestamp),
}

impl Provenance {
    pub fn of(item: &Evidence, target: Option<&str>, policy: &Policy) -> Self {
        match policy.evidence_source(&item.source) {
            Some(EvidenceSource::Unsigned) => Self::HostCode,
            Some(EvidenceSource::Signed(key)) => item
                .attested_at(&key, target.unwrap_or_default())
                .map_or(Self::Unknown, Self::Signed),
            None => Self::Unknown,
        }
    }

    pub fn counts_at(self, opened_at: Timestamp) -> bool {
        match self {
            Self::Unknown => false,
            Self::HostCode => true,
            Self::Signed(at) => {
                (-CLOCK_SKEW..EVIDENCE_LIFETIME).contains(&opened_at.duration_since(at))
            }
        }
    }
}
