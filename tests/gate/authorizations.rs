//! The signed authorization, its lineage, and the outcome that follows it.

use std::{panic, time::Duration};

use shani::{Ado, Error, InvalidAdo, KeyPair, audit::Status, governed, testing::TestGate};

use crate::support::eventually;

#[governed(blast_radius = "limited", target = host)]
fn inspect(host: &str) -> Result<Ado, Error> {
    Ok(shani::current_ado().unwrap())
}

#[test]
fn another_service_verifies_it_with_the_public_key_alone() {
    let gate = TestGate::new();
    let (key, ado) = (gate.public_key().unwrap(), gate.in_scope(|| inspect("web-1")).unwrap());
    let sent = serde_json::to_value(&ado).unwrap();
    let receive = |json| serde_json::from_value::<Ado>(json).unwrap().verify(&key);
    assert_eq!(receive(sent.clone()), Ok(()));
    assert_eq!(ado.verify(&KeyPair::generate().did()), Err(InvalidAdo::Signature));
    let later = ado.issued_at + Duration::from_secs(300);
    assert_eq!(ado.verify_at(&key, later), Err(InvalidAdo::Expired));

    let changes = serde_json::json!({
        "decision_id": "0".repeat(32), "proposal_hash": "0".repeat(64), "agent": "other",
        "tool": "other", "target": null, "authority": [{ "approver": "other" }],
        "authorized_dsal": 4, "policy_hash": "0".repeat(64), "parent_decision_id": "0".repeat(32),
        "issued_at": "2000-01-01T00:00:00Z", "expires_at": "2999-01-01T00:00:00Z",
        "signature": "0".repeat(128),
    });
    for field in sent.as_object().unwrap().keys() {
        let mut changed = sent.clone();
        changed[field] = changes.get(field).unwrap().clone();
        assert_eq!(receive(changed), Err(InvalidAdo::Signature), "{field} is not signed");
    }
}

#[test]
fn a_nested_call_is_judged_afresh_and_records_its_parent() {
    #[governed(blast_radius = "significant")]
    fn escalate() -> Result<(), Error> {
        Ok(())
    }

    #[governed(blast_radius = "isolated")]
    fn survey() -> Result<(Ado, Ado), Error> {
        assert!(matches!(escalate(), Err(Error::Pending { .. })));
        let inner = inspect("web-1")?;
        Ok((shani::current_ado().unwrap(), inner))
    }

    let (outer, inner) = TestGate::new().in_scope(survey).unwrap();
    assert_eq!(
        (outer.parent_decision_id, inner.parent_decision_id),
        (None, Some(outer.decision_id))
    );
    assert!(shani::current_ado().is_none());
}

#[tokio::test]
async fn every_way_to_end_is_recorded() {
    #[governed(blast_radius = "isolated")]
    fn end(how: &str) -> Result<(), String> {
        assert_ne!(how, "panic");
        if how == "error" { Err("failed".into()) } else { Ok(()) }
    }

    #[governed(blast_radius = "isolated", skip(started))]
    async fn stall(started: tokio::sync::oneshot::Sender<()>) -> Result<(), Error> {
        started.send(()).unwrap();
        std::future::pending().await
    }

    let gate = TestGate::new();
    let last = || gate.audit().actions().unwrap().pop().unwrap().status;
    for (how, status) in
        [("ok", Status::Completed), ("error", Status::Failed), ("panic", Status::Panicked)]
    {
        let _ = gate.in_scope(|| panic::catch_unwind(|| end(how)));
        assert_eq!(last(), status);
    }
    let (started, has_started) = tokio::sync::oneshot::channel();
    tokio::select! {
        _ = gate.scope(stall(started)) => unreachable!(),
        _ = has_started => {}
    }
    eventually(|| last() == Status::Cancelled);
}
