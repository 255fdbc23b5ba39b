//! Evidence that its source has signed, and when it counts.

use jiff::{SignedDuration, Timestamp};

use super::{KeyPair, statement};
use crate::{
    did::Did,
    policy::{EvidenceSource, Policy},
    proposal::{Attestation, Evidence},
};

const EVIDENCE_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// How far ahead of the store's clock a source's may be.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

impl Evidence {
    /// Signs this item now, as its source, for one target.
    ///
    /// A source listed with a `key` counts only when it signed the item for the call's target,
    /// less than 15 minutes before the request opened.
    #[must_use]
    pub fn signed(self, source_key: &KeyPair, target: &str) -> Self {
        self.signed_at(source_key, target, Timestamp::now())
    }

    /// Like [`signed`](Self::signed), at a given time.
    #[must_use]
    pub fn signed_at(mut self, source_key: &KeyPair, target: &str, signed_at: Timestamp) -> Self {
        let signature = source_key.sign(&self.statement(target, signed_at));
        self.attestation = Some(Attestation { signed_at, signature });
        self
    }

    /// When `key` signed this item for `target`, if it did.
    fn attested_at(&self, key: &Did, target: &str) -> Option<Timestamp> {
        let Attestation { signed_at, signature } = self.attestation.as_ref()?;
        key.verify(&self.statement(target, *signed_at), signature).then_some(*signed_at)
    }

    fn statement(&self, target: &str, at: Timestamp) -> Vec<u8> {
        statement("shani/evidence/1", &(&self.source, &self.content, self.confidence, target, at))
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
