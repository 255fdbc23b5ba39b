//! What the SQL back ends share: the columns of an entry, and what can be wrong with a database.

use crate::{
    audit::{Entry, Seal},
    did::{Did, Signature},
    digest::Digest,
};

pub const RESTORE: &str = "restore it from a backup and run `shani audit accept`";

#[derive(Debug, thiserror::Error)]
pub enum Unsound {
    #[error("holds a row that shani did not write: {RESTORE}")]
    Malformed,
    #[error("is in format {0}, which needs a newer shani")]
    Newer(u32),
    #[error("does not exist, or failed earlier in this transaction, so nothing was written")]
    NoTransaction,
}

pub fn entry(
    seq: i64,
    hash: &[u8],
    signer: Option<&[u8]>,
    signature: Option<&[u8]>,
    body: String,
) -> Result<Entry, Unsound> {
    let seal = match (signer, signature) {
        (Some(signer), Some(signature)) => {
            Some(Seal { signer: Did(fixed(signer)?), signature: Signature(fixed(signature)?) })
        }
        (None, None) => None,
        _ => return Err(Unsound::Malformed),
    };
    Ok(Entry { seq: place(seq), hash: Digest(fixed(hash)?), seal, body })
}

pub fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Unsound> {
    bytes.try_into().map_err(|_| Unsound::Malformed)
}

pub fn place(seq: i64) -> u64 {
    seq.try_into().unwrap_or(0)
}

pub fn integer(seq: u64) -> i64 {
    seq.try_into().unwrap_or(i64::MAX)
}
