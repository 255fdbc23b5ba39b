//! The kill switch.

use std::{thread, time::Duration};

use shani::{DenialCode, audit::Status, operator::HaltScope};

use crate::support::*;

const HALTED: Option<DenialCode> = Some(DenialCode::Halted);

fn scope(agent: Option<&str>, tool: Option<&str>) -> HaltScope {
    HaltScope { agent: agent.map(Into::into), tool: tool.map(Into::into) }
}

#[test]
fn a_halt_denies_the_new_calls_in_its_scope_until_it_is_lifted() {
    let gate = gate_with("[agents.billing]\ngranted_dsal = 1");
    let (ann, ops, billing) = (gate.operator("ann"), gate.agent("ops"), gate.agent("billing"));
    let (ops, billing) = (ops.unwrap(), billing.unwrap());
    let stopped = || {
        [
            ops.in_scope(|| outer(|| Ok(()))),
            ops.in_scope(|| inner(|| Ok(()))),
            billing.in_scope(|| outer(|| Ok(()))),
        ]
        .map(|result| denial(result) == HALTED)
    };
    for (scope, expected) in [
        (scope(None, None), [true, true, true]),
        (scope(Some("op?"), None), [true, true, false]),
        (scope(None, Some("out*")), [true, false, true]),
        (scope(Some("ops"), Some("outer")), [true, false, false]),
    ] {
        ann.halt(scope.clone(), "incident").unwrap();
        assert_eq!(stopped(), expected, "{scope}");
        ann.lift(scope, "").unwrap();
        assert_eq!(stopped(), [false; 3]);
    }
}

#[test]
fn a_halt_ends_a_call_that_waits_for_a_person() {
    let gate = gate();
    let agent = gate.agent("ops").unwrap().wait(Duration::from_secs(600));
    let call = thread::spawn(move || agent.in_scope(|| restart("web-1")));
    eventually(|| gate.asked().pop());

    gate.operator("ann").halt(HaltScope::default(), "incident 7").unwrap();

    let error = call.join().unwrap().unwrap_err();
    assert!(error.to_string().contains("thrown by ann: incident 7"), "{error}");
    assert!(gate.approvals().list().unwrap().is_empty());
}

#[test]
fn an_approval_does_not_get_past_a_halt() {
    let gate = gate();
    let ann = gate.operator("ann");
    ann.approve(pending(gate.in_scope(|| restart("web-1"))), "").unwrap();
    ann.halt(HaltScope::default(), "").unwrap();

    assert_eq!(denial(gate.in_scope(|| restart("web-1"))), HALTED);
    assert!(logged(&gate, Status::Authorized).is_empty());
}

#[test]
fn a_running_call_goes_on_only_when_no_halt_and_no_pause_holds_it() {
    let gate = gate();
    let (ann, all, tool) = (gate.operator("ann"), HaltScope::default(), scope(None, Some("outer")));
    let body = || {
        ann.halt(scope(None, Some("another")), "").unwrap();
        assert!(!is_held());
        ann.halt(all.clone(), "").unwrap();
        ann.halt(tool.clone(), "").unwrap();
        assert_eq!(denial(inner(|| Ok(()))), HALTED);
        ann.resume(this_call(), "").unwrap();
        assert!(is_held(), "a resume does not lift a halt");
        ann.lift(all.clone(), "").unwrap();
        assert!(is_held(), "the narrower halt stands");
        ann.pause(this_call(), "").unwrap();
        ann.lift(tool.clone(), "").unwrap();
        assert!(is_held(), "a lift does not resume a paused call");
        ann.resume(this_call(), "").unwrap();
        Ok(is_held())
    };
    assert!(!gate.in_scope(|| outer(body)).unwrap());
}

#[test]
fn a_halt_outlasts_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    gate_in(&folder).operator("ann").halt(HaltScope::default(), "").unwrap();

    let agent = gate_in(&folder).agent("ops").unwrap();

    assert_eq!(denial(agent.in_scope(|| outer(|| Ok(())))), HALTED);
}
