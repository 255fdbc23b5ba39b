//! Keys: making, keeping and using them.

mod attest;
mod key_file;
mod key_pair;
mod keys;

pub use key_file::{GateKey, KeyError};
pub use key_pair::KeyPair;
pub use keys::Keys;

pub(crate) use attest::Provenance;
pub(crate) use key_pair::statement;
