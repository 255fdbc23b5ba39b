use std::time::Duration;

use shani::{
    DenialCode, Error, TrustScoreTracker,
    graph::{TrustGate, Verdict},
    testing::TestGate,
    trust::{TrustEvent, TrustModel},
};

use crate::{
    support::{World, agent_in, log},
    tools::{drain, restart},
};

#[test]
fn bad_input_is_an_error_and_changes_nothing() {
    let gate = TestGate::new();
    for tracker in [TrustScoreTracker::default(), gate.trust(), gate.operator("first").trust()] {
        tracker.set_score("a", 0.8).unwrap();
        for bad in [f64::NAN, f64::INFINITY, -0.01, 1.01] {
            assert!(tracker.set_score("a", bad).is_err());
            assert!(tracker.record_failure("a", bad).is_err());
            assert!(tracker.record(TrustEvent::tie("a", "b", bad)).is_err());
            assert!(tracker.configure(TrustModel::default().default_score(bad)).is_err());
        }
        assert!(tracker.configure(TrustModel::default().decay(Duration::ZERO)).is_err());
        assert!(tracker.record_success("").is_err());
        assert_eq!((tracker.score("a").unwrap(), tracker.score("b").unwrap()), (0.8, 0.5));
    }
    assert_eq!(gate.trust().history("a").unwrap().len(), 2);
}

#[test]
fn twenty_successes_pass_a_threshold_of_seven_tenths() {
    let tracker = TrustScoreTracker::default();
    let gate = TrustGate::new("a", &tracker).min_score(0.7);
    for successes in 1..=20 {
        tracker.record_success("a").unwrap();
        assert_eq!(gate.evaluate(&(), "").unwrap().verdict == Verdict::Pass, successes == 20);
    }
}

#[test]
fn a_restart_forgives_nobody() {
    let folder = tempfile::tempdir().unwrap();
    let tracker = agent_in(folder.path()).gate().trust();
    tracker.configure(TrustModel::default().contagion()).unwrap();
    tracker.record(TrustEvent::tie("ops", "helper", 1.0)).unwrap();
    tracker.record(TrustEvent::failure("ops", 0.3).reason("leaked a key")).unwrap();
    drop(tracker);

    let agent = agent_in(folder.path());
    let scores = agent.gate().trust().standings().unwrap().into_iter().map(|it| (it.id, it.score));
    assert_eq!(scores.collect::<Vec<_>>(), [("helper".into(), 0.41), ("ops".into(), 0.2)]);
    let audited = log(agent.gate()).into_iter().rfind(|it| it.status.as_str() == "TRUST_CHANGED");
    assert_eq!(audited.unwrap().detail.unwrap(), "ops failed with severity 0.3: leaked a key");
}

#[tokio::test]
async fn min_trust_denies_below_it_and_no_score_waives_an_approval() {
    let gate = TestGate::with_policy("[agents.a]\ngranted_dsal = 3\nmin_trust = 0.7").unwrap();
    let (world, tracker) = (World::new(), gate.trust());
    let call = async || gate.scope(drain(world, "web")).await.map_err(|error| error.denial_code());
    assert_eq!(call().await, Err(Some(DenialCode::LowTrust)));

    gate.clock().set(gate.clock().now());
    tracker.configure(TrustModel::default().decay(Duration::from_secs(3600))).unwrap();
    tracker.set_score("a", 1.0).unwrap();
    assert_eq!((call().await, tracker.history("a").unwrap().len()), (Ok(3), 1));
    assert!(matches!(gate.scope(restart(world, "web")).await, Err(Error::Pending { .. })));

    gate.clock().advance(Duration::from_secs(7200));
    assert_eq!(
        (tracker.score("a").unwrap(), call().await),
        (0.625, Err(Some(DenialCode::LowTrust)))
    );
}
