//! The audit chain: what is recorded, and how it is linked, signed and checked.

mod act;
mod chain;
mod entry;
mod event;

pub use act::{Act, Grant, HaltScope, Intervention, Person, Signed, Via};
pub use chain::{Broken, Chain, Trust};
pub use entry::{Entry, Head, Seal};
pub use event::{
    Authorization, ContractRecord, Event, Outcome, Record, RequestRecord, Terms, Usage,
};

/// The version of the records' format.
pub const VERSION: u32 = 1;
