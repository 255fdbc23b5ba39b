//! The decisions and the runtime behind the `shani` crate. Depend on that crate, not on this one.
//!
//! Modules stand on floors, and import only from their own floor or a lower one.

// Floor 1: pure. No clock, store or network, so the macros can run it while compiling.
pub mod canonical;
pub mod contract;
pub mod declaration;
pub mod did;
pub mod digest;
pub mod policy;
pub mod proposal;

// Floor 2: signed values and their verification.
#[cfg(feature = "runtime")]
pub mod ado;
#[cfg(feature = "runtime")]
pub mod agent_identity;
#[cfg(feature = "runtime")]
pub mod id;
#[cfg(feature = "runtime")]
pub mod identity;
#[cfg(feature = "runtime")]
mod private_fs;
#[cfg(feature = "runtime")]
pub mod tracker;
#[cfg(feature = "runtime")]
pub mod trust;
