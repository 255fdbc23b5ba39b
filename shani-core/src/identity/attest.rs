//! Evidence that its source has signed.

use jiff::Timestamp;

use super::{KeyPair, statement};
use crate::{
    did::Did,
    proposal::{Attestation, Evidence},
};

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
    pub(crate) fn attested_at(&self, key: &Did, target: &str) -> Option<Timestamp> {
        let Attestation { signed_at, signature } = self.attestation.as_ref()?;
        key.verify(&self.statement(target, *signed_at), signature).then_some(*signed_at)
    }

    fn statement(&self, target: &str, at: Timestamp) -> Vec<u8> {
        statement("shani/evidence/1", &(&self.source, &self.content, self.confidence, target, at))
    }
}
