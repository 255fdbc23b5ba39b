//! One approval is for one exact call, once, and counts only from the right people.

use std::{thread, time::Duration};

use serde_json::{Value, json};
use shani::{
    Authority, DenialCode, Error, Evidence,
    approval::RequestStatus,
    audit::Status,
    governed,
    operator::OperatorError,
    testing::{Reply, TestGate},
};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn calls_made_together_are_decided_one_by_one() {
    let home = Home::new(OPS);
    let agent = home.agent();
    let call = |host| agent.scope(isolate(&home, host, &[]));
    let (a, b, c) = tokio::join!(call("a"), call("b"), call("c"));
    let (a, b, c) = (pending(a), pending(b), pending(c));
    assert!(a != b && b != c && a != c);

    home.operator().approve(c, "").unwrap();
    home.operator().deny(a, "not that one").unwrap();
    let (first, second, third) = tokio::join!(call("a"), call("b"), call("c"));
    denied(first, DenialCode::Refused);
    assert_eq!(pending(second), b);
    third.unwrap();
    assert_eq!(home.effects(), ["isolate c"]);
    assert_eq!(home.count(Status::Requested), 3);
}

#[test]
fn an_approval_is_for_those_arguments_and_is_spent() {
    let home = Home::new(OPS);
    home.agent().in_scope(|| {
        let request = pending(refund(&home, 1 << 53, 20));
        home.operator().approve(request, "").unwrap();
        assert_ne!(pending(refund(&home, 1 << 53, 2000)), request);
        assert_ne!(pending(refund(&home, (1 << 53) + 1, 20)), request);
        refund(&home, 1 << 53, 20).unwrap();
        assert_ne!(pending(refund(&home, 1 << 53, 20)), request);
        assert_says(home.operator().approve(request, ""), "is spent");
    });
    assert_eq!(home.effects(), ["refund 9007199254740992 20"]);
}

#[test]
fn reordered_keys_are_the_same_call() {
    struct Pairs(&'static [(&'static str, u8)]);

    impl serde::Serialize for Pairs {
        fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            to.collect_map(self.0.iter().copied())
        }
    }

    #[governed(blast_radius = "significant")]
    fn configure(settings: Pairs) -> Result<usize, Error> {
        Ok(settings.0.len())
    }

    let gate = TestGate::new();
    let request = pending(gate.in_scope(|| configure(Pairs(&[("a", 1), ("b", 2)]))));
    gate.approvals().approve(request, "first", "").unwrap();
    assert_eq!(gate.in_scope(|| configure(Pairs(&[("b", 2), ("a", 1)]))).unwrap(), 2);
}

#[test]
fn of_racing_threads_one_runs() {
    let home = Home::new(OPS);
    let agent = home.agent();
    let request = pending(agent.in_scope(|| refund(&home, 1, 20)));
    home.operator().approve(request, "").unwrap();
    let results: Vec<_> = thread::scope(|scope| {
        let race = |_| scope.spawn(|| agent.in_scope(|| refund(&home, 1, 20)));
        (0..16).map(race).collect::<Vec<_>>().into_iter().map(|it| it.join().unwrap()).collect()
    });
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
    assert_eq!((home.effects().len(), home.count(Status::Requested)), (1, 2));
}

#[tokio::test]
async fn a_denial_is_remembered_whatever_the_evidence_until_it_runs_out() {
    let (home, gate) = (Home::new(OPS), TestGate::new());
    gate.reply_next(Reply::Deny("freeze until Monday".into()));
    for n in 0..21 {
        let evidence = [Evidence::new("model", format!("reason {n}"), 0.9)];
        let result = gate.scope(isolate(&home, "a", &evidence)).await;
        assert!(denied(result, DenialCode::Refused).contains("freeze until Monday"));
    }
    assert_eq!(gate.asked().len(), 1);

    gate.clock().advance(30 * MINUTE);
    pending(gate.scope(isolate(&home, "a", &[])).await);
    assert!(home.effects().is_empty());
}

#[test]
fn an_approval_runs_out_and_asking_again_works() {
    let (home, gate) = (Home::new(OPS), TestGate::new());
    let request = pending(gate.in_scope(|| refund(&home, 1, 20)));
    gate.clock().advance(29 * MINUTE);
    gate.approvals().approve(request, "first", "").unwrap();
    gate.clock().advance(29 * MINUTE);
    assert_eq!(gate.approvals().get(request).unwrap().status, RequestStatus::Approved);

    gate.clock().advance(MINUTE);
    assert_says(gate.approvals().approve(request, "second", ""), "is expired");
    assert_ne!(pending(gate.in_scope(|| refund(&home, 1, 20))), request);
    assert!(home.effects().is_empty());
}

#[test]
fn the_wrong_people_are_refused() {
    let home = Home::new(OPS);
    let people = [home.approver("alice"), home.approver("bob"), home.approver("junior")].concat();
    let others = "max_dsal = 2\n[approvers.ops]\n[approvers.dana]\n";
    home.write_policy(&format!("{OPS}{people}{others}"));
    let agent = home.agent().on_behalf_of("Dana");
    let approvals = agent.gate().approvals();
    let request = pending(agent.in_scope(|| wipe(&home)));

    assert_says(home.person("stranger").approve(request, ""), "not an approver's");
    assert_says(home.person("stranger").deny(request, ""), "not an approver's");
    assert_says(home.operator().approve(request, ""), "not an approver's");
    assert_says(approvals.approve(request, "nobody", ""), "not listed");
    assert_says(approvals.approve(request, "alice", ""), "must sign with it");
    assert_says(approvals.approve(request, "ops", ""), "that they made");
    assert_says(approvals.approve(request, "dana", ""), "made for them");
    assert_says(home.person("junior").approve(request, ""), "up to D-SAL 2");
    home.person("alice").approve(request, "").unwrap();
    assert_says(home.person("alice").approve(request, ""), "cannot be a second person");
    assert_eq!(pending(agent.in_scope(|| wipe(&home))), request);
    assert!(home.effects().is_empty());

    home.person("bob").approve(request, "").unwrap();
    agent.in_scope(|| wipe(&home)).unwrap();
    let actions = home.log().actions().unwrap();
    let authorized = actions.iter().find(|action| action.status == Status::Authorized).unwrap();
    assert_eq!(authorized.authority.as_deref(), Some("alice, bob"));
    home.log().verify().unwrap();
}

#[test]
fn with_no_approvers_listed_only_the_local_operator_counts() {
    let home = Home::new(OPS);
    let request = pending(home.agent().in_scope(|| refund(&home, 1, 20)));
    assert_says(home.person("stranger").approve(request, ""), "not an approver's");
    assert_eq!(home.operator().approve(request, "").unwrap().status, RequestStatus::Approved);
}

#[test]
fn an_approver_who_is_removed_no_longer_counts() {
    let home = Home::new(OPS);
    home.write_policy(&[OPS, &home.approver("alice"), &home.approver("bob")].concat());
    let agent = home.agent();
    let request = pending(agent.in_scope(|| refund(&home, 1, 20)));
    home.person("alice").approve(request, "").unwrap();

    home.edit_policy(agent.gate(), &[OPS, &home.approver("bob")].concat());
    assert_eq!(pending(agent.in_scope(|| refund(&home, 1, 20))), request);
    assert_eq!((home.effects().len(), home.count(Status::Reopened)), (0, 1));

    home.person("bob").approve(request, "").unwrap();
    agent.in_scope(|| refund(&home, 1, 20)).unwrap();
    home.log().verify().unwrap();
}

#[test]
fn a_request_raised_to_two_people_needs_the_second() {
    #[governed(blast_radius = "significant")]
    fn whose_word(order: Value) -> Result<Vec<Authority>, Error> {
        Ok(shani::current_ado().unwrap().authority)
    }

    let policy = format!("{OPS}[approvers.alice]\n[approvers.bob]\n");
    let home = Home::new(&policy);
    let agent = home.agent();
    let (approvals, call) = (agent.gate().approvals(), || agent.in_scope(|| whose_word(json!(1))));
    let request = pending(call());
    approvals.approve(request, "alice", "").unwrap();

    home.edit_policy(agent.gate(), &format!("two_person_at_dsal = 2\n{policy}"));
    assert_eq!(pending(call()), request);
    assert_eq!(approvals.list().unwrap()[0].approvals_needed, 2);
    approvals.approve(request, "bob", "").unwrap();
    assert_eq!(call().unwrap(), ["alice", "bob"].map(|name| Authority::Approver(name.into())));
}

#[test]
fn an_approver_added_while_no_gate_runs_can_approve() {
    let home = Home::new(OPS);
    let request = pending(home.agent().in_scope(|| refund(&home, 1, 20)));
    home.write_policy(&[OPS, &home.approver("alice")].concat());
    home.person("alice").approve(request, "").unwrap();
    home.log().verify().unwrap();
    home.agent().in_scope(|| refund(&home, 1, 20)).unwrap();
}

#[test]
fn a_request_is_found_by_a_prefix_and_an_unknown_one_is_named() {
    let home = Home::new(OPS);
    let request = pending(home.agent().in_scope(|| refund(&home, 1, 20)));
    let shown = home.operator().request(&request.to_string()[..6]).unwrap();
    assert_eq!((shown.id, shown.description.as_str()), (request, "Gives a customer's money back."));
    for unknown in ["", "zz", &"0".repeat(32)] {
        assert!(matches!(home.operator().approve(unknown, ""), Err(OperatorError::NotFound(_))));
    }
}
