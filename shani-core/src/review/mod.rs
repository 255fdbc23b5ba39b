//! Holding a policy against what programs have declared, and against the calls that they made.

mod catalog;
mod history;

pub use self::{
    catalog::{DeclaredTool, declared_tools},
    history::{Change, PastCall, Tally, Verdict, find_call, replay},
};
pub(crate) use catalog::{publish_linked, warn_of_clashes};
