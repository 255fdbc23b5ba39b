//! Standing grants.

use std::time::Duration;

use shani::{
    DenialCode,
    audit::Status,
    operator::{GrantTerms, HaltScope, OperatorError},
};

use crate::support::*;

const QUARTER_HOUR: Duration = Duration::from_secs(15 * 60);

fn terms(tool: &str, target: Option<&str>, uses: u32) -> GrantTerms {
    let target = target.map(Into::into);
    GrantTerms { tool: tool.into(), agent: "*".into(), target, uses, duration: QUARTER_HOUR }
}

#[test]
fn a_grant_is_bounded_by_its_uses_its_targets_and_its_time() {
    let gate = gate();
    let ann = gate.operator("ann");
    let grant = ann.grant(terms("restart", Some("web-*"), 5), "rollout").unwrap();

    pending(gate.in_scope(|| restart("db-1")));
    for n in 1..=5 {
        gate.in_scope(|| restart(&format!("web-{n}"))).unwrap();
    }
    pending(gate.in_scope(|| restart("web-6")));
    assert!(ann.grants().unwrap().is_empty());
    let cited = logged(&gate, Status::Authorized).into_iter().map(|it| it.authority.unwrap());
    assert_eq!(cited.filter(|authority| authority.contains(&grant.id.to_string())).count(), 5);

    ann.grant(terms("restart", Some("web-*"), 5), "").unwrap();
    gate.in_scope(|| restart("web-7")).unwrap();
    gate.clock().advance(QUARTER_HOUR);
    pending(gate.in_scope(|| restart("web-8")));
    gate.audit().verify().unwrap();
}

#[test]
fn a_grant_covers_its_tool_and_agent_alone_until_it_is_revoked() {
    let gate = gate_with("[agents.other]\ngranted_dsal = 4");
    let ann = gate.operator("ann");
    ann.grant(terms("deploy", None, 9), "").unwrap();
    pending(gate.in_scope(|| restart("web-1")));

    let for_ops = GrantTerms { agent: "ops".into(), ..terms("restart", None, 9) };
    let grant = ann.grant(for_ops, "").unwrap();
    pending(gate.agent("other").unwrap().in_scope(|| restart("web-1")));
    gate.in_scope(|| restart("web-1")).unwrap();

    ann.revoke(grant.id, "").unwrap();
    pending(gate.in_scope(|| restart("web-1")));
    assert!(matches!(ann.revoke(grant.id, ""), Err(OperatorError::NotFound(_))));
}

#[test]
fn grants_stand_in_for_one_person_only() {
    let gate = gate();
    let (ann, bob) = (gate.operator("ann"), gate.operator("bob"));
    ann.grant(terms("wipe", None, 9), "").unwrap();
    let request = pending(gate.in_scope(|| wipe("vol-1")));
    ann.approve(request, "").unwrap();
    pending(gate.in_scope(|| wipe("vol-1")));

    bob.grant(terms("wipe", None, 9), "").unwrap();

    gate.in_scope(|| wipe("vol-1")).unwrap();
    pending(gate.in_scope(|| wipe("vol-2")));
}

#[test]
fn a_grant_reaches_no_further_than_its_makers_approval() {
    let gate = gate_with("[approvers.junior]\nmax_dsal = 1");
    assert!(gate.operator("stranger").grant(terms("*", None, 9), "").is_err());
    gate.operator("junior").grant(terms("*", None, 9), "").unwrap();
    pending(gate.in_scope(|| restart("web-1")));

    gate.operator("ann").grant(terms("*", None, 9), "").unwrap();
    pending(gate.agent("ops").unwrap().on_behalf_of("ann").in_scope(|| restart("web-1")));
}

#[test]
fn a_grant_overrides_no_denial_and_is_not_spent_by_calls_that_need_nobody() {
    let gate = gate_with("[[rules]]\nname = 'never'\ntarget = 'vault'\ndeny = 'hands off'");
    let ann = gate.operator("ann");
    ann.deny(pending(gate.in_scope(|| restart("db-1"))), "").unwrap();
    ann.grant(terms("*", None, 1), "").unwrap();

    assert_eq!(denial(gate.in_scope(|| restart("db-1"))), Some(DenialCode::Refused));
    assert!(denial(gate.in_scope(|| restart("vault"))).is_some());
    gate.in_scope(|| outer(|| Ok(()))).unwrap();
    ann.halt(HaltScope::default(), "").unwrap();
    assert_eq!(denial(gate.in_scope(|| restart("web-1"))), Some(DenialCode::Halted));
    assert_eq!(ann.grants().unwrap()[0].used, 0);
}

#[test]
fn a_grant_releases_as_many_waiting_calls_as_it_has_uses() {
    let gate = gate();
    let agent = gate.agent("ops").unwrap().wait(Duration::from_secs(600));
    let calls: Vec<_> = (0..8)
        .map(|n| {
            let agent = agent.clone();
            std::thread::spawn(move || agent.in_scope(|| restart(&format!("web-{n}"))))
        })
        .collect();
    let waiting =
        |count| eventually(|| (gate.approvals().list().unwrap().len() == count).then_some(()));
    waiting(8);

    gate.operator("ann").grant(terms("restart", None, 3), "").unwrap();
    waiting(5);
    gate.operator("ann").halt(HaltScope::default(), "").unwrap();

    assert_eq!(calls.into_iter().filter_map(|call| call.join().unwrap().ok()).count(), 3);
}

#[test]
fn a_grant_must_be_bounded() {
    let ann = gate().operator("ann");
    for (uses, duration) in [(0, QUARTER_HOUR), (1, Duration::ZERO), (1, Duration::MAX)] {
        let granted = ann.grant(GrantTerms { duration, ..terms("*", None, uses) }, "");
        assert!(matches!(granted, Err(OperatorError::Refused(_))), "{uses}, {duration:?}");
    }
}
