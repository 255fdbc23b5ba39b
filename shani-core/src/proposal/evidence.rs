//! What an agent offers in support of a call.

use serde::{Deserialize, Serialize};

use crate::did::Signature;

/// One observation that supports a call.
///
/// Approvers see every item. Only items from sources that the policy lists can lower a call's level.
///
/// ```
/// # use shani_core::proposal::Evidence;
/// let alert = Evidence::new("edr", "beaconing to a known host every 60 s", 0.9);
/// assert_eq!(alert.source, "edr");
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// Who observed it, as named in `[evidence_sources]`.
    pub source: String,
    /// What was observed.
    pub content: String,
    /// How sure the source is, from 0 to 1. A call with any other value is refused.
    pub confidence: f64,
    /// The source's signature, if it signed the item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attestation: Option<Attestation>,
}

impl Evidence {
    /// An unsigned item.
    pub fn new(source: impl Into<String>, content: impl Into<String>, confidence: f64) -> Self {
        Self { source: source.into(), content: content.into(), confidence, attestation: None }
    }
}

/// A source's signature over an evidence item and the target that it is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attestation {
    /// When the source signed.
    pub signed_at: jiff::Timestamp,
    /// The signature.
    pub signature: Signature,
}
