//! Requests for approval as people see them, and whose approvals count.

mod eligibility;
mod request;
mod show;

pub use self::request::{Request, RequestStatus, ShownEvidence};
pub(crate) use self::{
    eligibility::Panel,
    request::{load_call, load_request},
};
