//! When anything is missing or broken, the body does not run, and the error says what to do.

use std::fs;

use serde_json::json;
use shani::{DenialCode, Error, Gate, audit::Status, governed};

use crate::support::*;

#[governed(blast_radius = "limited", skip(home))]
fn pay(home: &Home, order: impl serde::Serialize) -> Result<(), Error> {
    home.effect("pay");
    Ok(())
}

#[test]
fn with_no_gate() {
    let home = Home::new(OPS);
    assert!(denied(restart(&home, "web"), DenialCode::NoGate).contains("install"));
    assert!(home.effects().is_empty());
}

#[test]
fn for_an_unknown_agent_or_one_that_is_removed() {
    let home = Home::new(OPS);
    let gate = home.gate();
    assert!(denied(gate.agent("opps"), DenialCode::UnknownAgent).contains("did you mean `ops`"));

    let agent = gate.agent("ops").unwrap();
    home.edit_policy(&gate, "agents.other.granted_dsal = 1");
    denied(agent.in_scope(|| restart(&home, "web")), DenialCode::UnknownAgent);
    assert!(home.effects().is_empty());
}

#[test]
fn with_a_missing_or_invalid_policy() {
    let home = Home::new("\n\nmax_dsall = 3\n");
    assert_says(home.builder().build(), "shani.toml:3");
    assert_says(home.builder().build(), "max_dsal`");
    assert_says(Gate::open(home.path.join("none.toml")), "none.toml");
    assert!(!home.store().exists());
}

#[test]
fn while_an_edit_leaves_the_policy_invalid() {
    let home = Home::new(OPS);
    let agent = home.agent();
    let request = pending(agent.in_scope(|| refund(&home, 1, 20)));
    home.edit_policy(agent.gate(), "[agents.ops\n");
    denied(agent.in_scope(|| restart(&home, "web")), DenialCode::InvalidPolicy);
    denied(agent.in_scope(|| refund(&home, 1, 20)), DenialCode::InvalidPolicy);
    assert!(home.effects().is_empty());

    home.edit_policy(agent.gate(), OPS);
    agent.in_scope(|| restart(&home, "web")).unwrap();
    assert_eq!(pending(agent.in_scope(|| refund(&home, 1, 20))), request);
}

#[test]
fn but_not_for_a_byte_order_mark_or_crlf() {
    let home = Home::new(&format!("\u{feff}{}", OPS.replace('\n', "\r\n")));
    home.agent().in_scope(|| restart(&home, "web")).unwrap();
    assert_eq!(home.effects(), ["restart web"]);
}

#[test]
fn when_a_rule_cannot_read_its_argument() {
    #[derive(serde::Serialize)]
    struct Order {
        amount: f64,
    }

    let rule =
        "[[rules]]\nname = 'large'\ntool = 'pay'\nwhen = 'args.order.amount > 100'\nmin_dsal = 2";
    let home = Home::new(&format!("{OPS}{rule}"));
    home.agent().in_scope(|| {
        denied(pay(&home, json!({})), DenialCode::RuleError);
        denied(pay(&home, json!({ "amount": "5000" })), DenialCode::RuleError);
        denied(pay(&home, Order { amount: f64::NAN }), DenialCode::InvalidArguments);
        pending(pay(&home, Order { amount: 100.5 }));
        assert!(home.effects().is_empty());
        pay(&home, json!({ "amount": 100 })).unwrap();
    });
    assert_eq!(home.count(Status::Denied), 3);
}

#[test]
fn for_arguments_past_the_limits() {
    let home = Home::new(OPS);
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    home.agent().in_scope(|| {
        assert!(
            denied(pay(&home, "x".repeat(17 << 20)), DenialCode::InvalidArguments).contains("16")
        );
        assert!(denied(pay(&home, deep), DenialCode::InvalidArguments).contains("128"));
    });
    assert!(home.effects().is_empty());
    assert_eq!(home.count(Status::Denied), 2);
}

#[test]
fn while_the_store_is_locked() {
    let home = Home::new(OPS);
    let agent = home.agent();
    let rival = home.database();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_says(agent.in_scope(|| restart(&home, "web")), "is locked");
    assert!(home.effects().is_empty());

    rival.execute_batch("ROLLBACK").unwrap();
    agent.in_scope(|| restart(&home, "web")).unwrap();
    home.log().verify().unwrap();
}

#[test]
fn while_another_process_is_still_checkpointing() {
    let home = Home::new(OPS);
    let agent = home.agent();
    let rival = fs::File::open(home.store().join("write.lock")).unwrap();
    rival.lock().unwrap();
    assert_says(agent.in_scope(|| restart(&home, "web")), "is locked");
    assert!(home.effects().is_empty());

    drop(rival);
    agent.in_scope(|| restart(&home, "web")).unwrap();
    home.log().verify().unwrap();
}

/// Changes the bytes of a store that no gate has open.
fn damage(change: impl FnOnce(&mut Vec<u8>)) -> (Home, Vec<u8>) {
    let home = Home::new(OPS);
    home.agent().in_scope(|| restart(&home, "web")).unwrap();
    eventually(|| !home.store().join("store.sqlite-wal").exists());
    let path = home.store().join("store.sqlite");
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(&path, &bytes).unwrap();
    (home, bytes)
}

#[test]
fn with_a_read_only_store() {
    // Permissions do not bind root, but SQLite will not write a file whose write version is new.
    let (home, _) = damage(|bytes| bytes[18] = 3);
    assert_says(home.builder().build(), "read-only");
}

#[test]
fn with_a_corrupt_store_which_is_left_as_it_is() {
    let (home, bytes) = damage(|bytes| bytes[..4096].fill(7));
    assert_says(home.builder().build(), "is corrupt");
    assert_says(home.log().verify(), "is corrupt");
    assert_eq!(fs::read(home.store().join("store.sqlite")).unwrap(), bytes);
}

#[test]
fn with_a_store_from_a_newer_version() {
    let (home, _) = damage(|bytes| bytes[63] = 9);
    assert_says(home.builder().build(), "format 9, which needs a newer shani");
}

#[test]
fn with_a_full_store_which_loses_nothing() {
    if let Some(home) = Home::as_child() {
        let agent = home.agent();
        let mut calls = (0..10_000).map(|n| agent.in_scope(|| restart(&home, &n.to_string())));
        assert_says(calls.find(Result::is_err).unwrap(), "space");
        return;
    }
    let home = Home::new(OPS);
    home.spawn_after("trap '' XFSZ; ulimit -f 800").succeeds();
    assert!(home.effects().len() > 5);
    assert_eq!(home.count(Status::Authorized), home.effects().len());
    home.log().verify().unwrap();
}

#[test]
fn but_an_outcome_that_cannot_be_written_keeps_its_result_and_is_written_later() {
    #[governed(blast_radius = "limited", skip(home))]
    fn jam(home: &Home) -> Result<u32, Error> {
        home.sql("CREATE TRIGGER jam BEFORE INSERT ON entries BEGIN SELECT RAISE(FAIL, 'no'); END");
        Ok(7)
    }

    let home = Home::new(OPS);
    let agent = home.agent();
    assert_eq!(agent.in_scope(|| jam(&home)).unwrap(), 7);
    assert_eq!(home.count(Status::Completed), 0);
    home.sql("DROP TRIGGER jam");
    eventually(|| home.count(Status::Completed) == 1);
    home.log().verify().unwrap();
}

#[test]
#[cfg(not(feature = "http"))]
fn with_a_channel_that_the_build_lacks() {
    let home = Home::new("[channels.slack]\nchannel = 'C1'\ntoken_env = 'SLACK_BOT_TOKEN'");
    assert_says(home.builder().build(), "[channels.slack], which this build lacks");
}
