//! Approving other arguments than those asked for.

use std::{thread, time::Duration};

use shani::{
    Error, RequestId, Value,
    approval::{Request, RequestStatus},
    governed,
    operator::OperatorError,
    testing::TestGate,
};

use crate::support::*;

#[governed(blast_radius = "significant", target = order)]
fn refund(order: &str, amount: u32, api_key: &str) -> Result<u32, Error> {
    Ok(amount)
}

fn call(gate: &TestGate, order: &str, amount: u32) -> Result<u32, Error> {
    gate.in_scope(|| refund(order, amount, "sk-marker"))
}

fn amend(
    gate: &TestGate,
    by: &str,
    id: RequestId,
    (name, json): (&str, &str),
) -> Result<Request, OperatorError> {
    gate.operator(by).amend(id, vec![(name.into(), Value::parse(json).unwrap())], "")
}

#[test]
fn the_waiting_caller_is_told_and_the_amended_call_runs_once() {
    let gate = gate();
    let agent = gate.agent("ops").unwrap().wait(Duration::from_secs(600));
    let caller = thread::spawn(move || agent.in_scope(|| refund("o1", 500, "sk-marker")));
    let request = eventually(|| gate.asked().pop()).id;

    amend(&gate, "ann", request, ("amount", "50")).unwrap();

    let Err(Error::Amended { arguments, .. }) = caller.join().unwrap() else { panic!() };
    assert_eq!(arguments.get("amount"), Some(&Value::Int(50)));
    assert!(!arguments.to_string().contains("sk-marker"));
    assert!(matches!(call(&gate, "o1", 500), Err(Error::Amended { .. })));
    pending(call(&gate, "o1", 51));
    pending(gate.in_scope(|| refund("o1", 50, "another key")));
    assert_eq!(call(&gate, "o1", 50).unwrap(), 50);
    pending(call(&gate, "o1", 50));
    pending(call(&gate, "o1", 500));
    gate.audit().verify().unwrap();
}

#[test]
fn an_amendment_withdraws_an_approval_of_the_original() {
    let gate = gate();
    let request = pending(call(&gate, "o1", 500));
    gate.operator("bob").approve(request, "").unwrap();

    let amended = amend(&gate, "ann", request, ("order", r#""o2""#)).unwrap();

    assert_eq!(amended.target.as_deref(), Some("o2"));
    assert!(matches!(call(&gate, "o1", 500), Err(Error::Amended { .. })));
    assert!(gate.operator("bob").approve(request, "").is_err());
    call(&gate, "o2", 500).unwrap();
}

#[test]
fn the_replacement_is_judged_afresh() {
    let gate = gate_with(
        "[approvers.junior]\nmax_dsal = 2\n\
         [[rules]]\nname = 'large'\nwhen = 'args.amount > 1000'\nmin_dsal = 4\n\
         [[rules]]\nname = 'huge'\nwhen = 'args.amount > 9000'\ndeny = 'too much'",
    );
    let request = pending(call(&gate, "o1", 500));
    let refusal = |by, amount| amend(&gate, by, request, ("amount", amount)).unwrap_err();
    assert!(refusal("ann", "9999").to_string().contains("too much"));
    assert!(refusal("junior", "2000").to_string().contains("up to D-SAL 2"));

    let raised = amend(&gate, "ann", request, ("amount", "2000")).unwrap();
    assert_eq!((raised.status, raised.approvals_needed), (RequestStatus::Pending, 2));
    assert_eq!(pending(call(&gate, "o1", 2000)), raised.id);
    gate.operator("bob").approve(raised.id, "").unwrap();
    call(&gate, "o1", 2000).unwrap();
}

#[test]
fn an_amendment_that_could_not_run_is_refused_and_leaves_the_request() {
    let gate = gate();
    let request = pending(call(&gate, "o1", 500));
    for (change, why) in [
        (("amount", "500"), "changes nothing"),
        (("amuont", "5"), "no such argument"),
        (("amount", r#""fifty""#), "takes a number"),
        (("api_key", r#""sk-2""#), "redacted"),
    ] {
        let refusal = amend(&gate, "ann", request, change).unwrap_err().to_string();
        assert!(refusal.contains(why), "{refusal}");
    }
    assert_eq!(pending(call(&gate, "o1", 500)), request);
}
