//! Ed25519 signing and strict verification.

use std::fmt;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::Serialize;

use crate::did::{Did, Signature};

/// An Ed25519 signing key and its `did:key`.
#[derive(Clone)]
pub struct KeyPair(SigningKey);

impl KeyPair {
    /// A new random key.
    pub fn generate() -> Self {
        Self::from_seed(crate::id::random())
    }

    /// The key that these 32 secret bytes stand for.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub(crate) fn seed(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// The public half.
    pub fn did(&self) -> Did {
        Did(self.0.verifying_key().to_bytes())
    }

    /// Signs the message as it is.
    pub fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.0.sign(message).to_bytes())
    }
}

impl fmt::Debug for KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyPair").field(&self.did()).finish()
    }
}

impl Did {
    /// Whether this key signed the message. Weak keys and malleated signatures do not pass.
    #[must_use]
    pub fn verify(&self, message: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
    }
}

/// The bytes to sign: a line naming the purpose, so that no signature serves another, then JSON.
pub(crate) fn statement(purpose: &str, fields: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    bytes.extend_from_slice(purpose.as_bytes());
    bytes.push(b'\n');
    serde_json::to_writer(&mut bytes, fields).expect("signed fields are plain JSON");
    bytes
}
