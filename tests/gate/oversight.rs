//! An agent cannot lower its own oversight by what it claims.

use std::time::Duration;

use shani::{DenialCode, Error, Evidence, KeyPair, governed, testing::TestGate};

use crate::support::*;

async fn level(gate: &TestGate, host: &str, evidence: &[Evidence]) -> u8 {
    let request = pending(gate.scope(isolate(&Home::new(OPS), host, evidence)).await);
    gate.approvals().get(request).unwrap().dsal.get()
}

#[tokio::test]
async fn invented_evidence_changes_no_level() {
    let gate = TestGate::with_policy(OPS).unwrap();
    let invented = ["edr", "siem"].map(|source| Evidence::new(source, "it is bad", 1.0));
    assert_eq!(level(&gate, "prod-db", &[]).await, 3);
    assert_eq!(level(&gate, "prod-db", &invented).await, 3);
    assert!(gate.asked()[1].evidence.iter().all(|item| !item.verified));
}

#[tokio::test]
async fn a_keyed_source_counts_only_signed_for_this_target_and_lately() {
    let key = KeyPair::generate();
    let sources = format!("[evidence_sources]\nedr.key = '{}'\nsiem.unsigned = true", key.did());
    let gate = TestGate::with_policy(&format!("{OPS}{sources}")).unwrap();
    let edr = || Evidence::new("edr", "beaconing", 0.9);
    let with =
        async |item| level(&gate, "prod-db", &[item, Evidence::new("siem", "logins", 0.8)]).await;

    assert_eq!(with(edr().signed(&key, "prod-db")).await, 2);
    assert_eq!(with(edr()).await, 3);
    assert_eq!(with(edr().signed(&key, "prod-web")).await, 3);
    assert_eq!(with(edr().signed(&KeyPair::generate(), "prod-db")).await, 3);
    let mut reworded = edr().signed(&key, "prod-db");
    reworded.content.push('!');
    assert_eq!(with(reworded).await, 3);

    let minutes = |n: u64| Duration::from_secs(60 * n);
    let signed = |at| edr().signed_at(&key, "prod-db", at);
    let now = gate.clock().now();
    assert_eq!(with(signed(now - minutes(16))).await, 3);
    assert_eq!(with(signed(now + minutes(16))).await, 3);
    assert_eq!(with(signed(now - minutes(14))).await, 2);
    gate.clock().advance(minutes(20));
    assert_eq!(with(signed(now - minutes(14))).await, 2, "its age is taken as the request opens");
}

#[tokio::test]
async fn neither_an_attribute_nor_a_spawn_changes_who_is_calling() {
    #[governed(blast_radius = "isolated", agent = "ops")]
    async fn page() -> Result<(), Error> {
        Ok(())
    }

    let gate = TestGate::with_policy(&format!("{OPS}[agents.intern]\ngranted_dsal = 1")).unwrap();
    let (ops, intern) = (gate.agent("ops").unwrap(), gate.agent("intern").unwrap());
    denied(intern.scope(page()).await, DenialCode::WrongAgent);
    denied(ops.scope(async { tokio::spawn(page()).await.unwrap() }).await, DenialCode::NoGate);
    tokio::spawn(ops.scope(page())).await.unwrap().unwrap();
}

#[test]
fn an_approval_belongs_to_its_agent_and_its_end_user() {
    let rule =
        "[[rules]]\nname = 'guests'\ntool = '*'\nwhen = \"user == 'guest'\"\ndeny = 'no guests'";
    let home = Home::new(OPS);
    let gate =
        TestGate::with_policy(&format!("{OPS}[agents.other]\ngranted_dsal = 4\n{rule}")).unwrap();
    let call = |agent, user| {
        gate.agent(agent).unwrap().on_behalf_of(user).in_scope(|| refund(&home, 1, 20))
    };
    let request = pending(call("ops", "dana"));
    assert_eq!(gate.approvals().approve(request, "lee", "").unwrap().user.as_deref(), Some("dana"));
    pending(call("other", "dana"));
    pending(call("ops", "sam"));
    denied(call("ops", "guest"), DenialCode::RuleDenied);
    assert!(home.effects().is_empty());
    call("ops", "dana").unwrap();
}
