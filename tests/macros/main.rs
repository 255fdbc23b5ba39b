//! `#[governed]`: its options, the functions that it takes, and its compile errors.

// Generated code must not trip a user's lints.
#![deny(unused, unreachable_code, unused_qualifications, trivial_casts, let_underscore_drop)]
#![forbid(unsafe_op_in_unsafe_fn)]

mod options;
mod replay;
mod shapes;
mod stacking;
mod twins;

use shani::{
    approval::Request,
    audit::Status,
    testing::{Reply, TestGate},
};

fn approving() -> TestGate {
    TestGate::new().replying(Reply::Approve)
}

fn last_request(gate: &TestGate) -> Request {
    gate.asked().pop().expect("a person was asked")
}

/// How each body that ran has ended, in order.
fn endings(gate: &TestGate) -> Vec<Status> {
    let endings = [Status::Completed, Status::Failed, Status::Panicked, Status::Cancelled];
    let statuses = gate.audit().actions().unwrap().into_iter().map(|action| action.status);
    statuses.filter(|status| endings.contains(status)).collect()
}

fn is_send<T: Send>(value: T) -> T {
    value
}

#[test]
fn compile_errors() {
    trybuild::TestCases::new().compile_fail("tests/macros/ui/*.rs");
}
