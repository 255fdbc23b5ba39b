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
pub mod text;

// Floor 2: signed values, their verification, and the state that they add up to.
#[cfg(feature = "runtime")]
pub mod ado;
#[cfg(feature = "runtime")]
pub mod agent_identity;
#[cfg(feature = "runtime")]
pub mod audit;
#[cfg(feature = "runtime")]
mod clock;
#[cfg(feature = "runtime")]
pub mod id;
#[cfg(feature = "runtime")]
pub mod identity;
#[cfg(feature = "runtime")]
mod private_fs;
#[cfg(feature = "runtime")]
pub mod state;
#[cfg(feature = "runtime")]
pub mod task;
#[cfg(feature = "runtime")]
pub mod trust;

// Floor 3: persistence.
#[cfg(feature = "runtime")]
mod error;
#[cfg(feature = "runtime")]
pub mod ledger;
#[cfg(feature = "runtime")]
pub mod store;

// Floor 4: orchestration.
#[cfg(feature = "runtime")]
pub mod approval;
#[cfg(feature = "runtime")]
pub mod channels;
#[cfg(feature = "runtime")]
pub mod gate;
#[cfg(feature = "runtime")]
pub mod guard;
#[cfg(feature = "runtime")]
pub mod linked;
#[cfg(feature = "runtime")]
pub mod log;
#[cfg(feature = "runtime")]
pub mod monitor;
#[cfg(feature = "runtime")]
pub mod office;
#[cfg(feature = "runtime")]
pub mod operator;
#[cfg(feature = "runtime")]
pub mod review;
#[cfg(feature = "runtime")]
pub mod runs;
#[cfg(feature = "runtime")]
pub mod testing;
#[cfg(feature = "runtime")]
pub mod toolset;
#[cfg(feature = "runtime")]
pub mod tracker;

#[cfg(feature = "runtime")]
pub use error::Error;
