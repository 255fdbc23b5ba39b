//! Requests for approval as people see them, and whose approvals count.

mod eligibility;
mod request;
mod show;

pub(crate) use self::{
    eligibility::Panel,
    request::{load_call, load_request},
};
pub use self::{
    request::{Request, RequestStatus, ShownEvidence},
    show::Readable,
};
