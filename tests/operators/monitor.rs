//! The explicit monitor, for work that outlives a governed body.

use std::{pin::pin, task::Poll};

use shani::{
    Ado, Error, Gate,
    audit::Status,
    operator::{OperatorError, SessionStatus},
};

use crate::support::*;

fn authorization(gate: &Gate) -> Ado {
    gate.agent("ops").unwrap().in_scope(|| outer(|| Ok(shani::current_ado().unwrap()))).unwrap()
}

#[test]
fn registered_work_is_steered_until_it_is_completed() {
    let gate = gate();
    let monitor = gate.monitor();
    let session = monitor.register(&authorization(&gate)).unwrap();
    monitor.heartbeat(session, "step 1/2").unwrap();
    let progress = eventually(|| monitor.sessions().unwrap()[0].progress.clone());
    assert_eq!(progress.message, "step 1/2");

    monitor.pause(session, "ann", "").unwrap();
    let mut checkpoint = pin!(monitor.checkpoint(session));
    assert!(poll_once(checkpoint.as_mut()).is_pending());
    monitor.resume(session, "ann", "").unwrap();
    assert!(matches!(poll_once(checkpoint), Poll::Ready(Ok(()))));

    monitor.complete(session, "2 steps done").unwrap();
    assert!(monitor.sessions().unwrap().is_empty());
    assert!(monitor.checkpoint_blocking(session).is_err());
    assert_eq!(logged(&gate, Status::Completed)[1].detail.as_deref(), Some("2 steps done"));
}

#[test]
fn only_this_gates_authorizations_can_be_registered() {
    let (gate, other) = (gate(), gate());
    let mut edited = authorization(&gate);
    edited.tool = "wipe".into();
    for ado in [edited, authorization(&other)] {
        assert!(matches!(gate.monitor().register(&ado), Err(OperatorError::Refused(_))));
    }
}

#[test]
fn a_body_is_not_completed_unless_it_was_registered() {
    let gate = gate();
    let monitor = gate.monitor();
    let body = || {
        assert!(monitor.complete(this_call(), "early").is_err());
        Ok(monitor.register(&shani::current_ado().unwrap()).unwrap())
    };
    let session = gate.in_scope(|| outer(body)).unwrap();

    assert_eq!(monitor.sessions().unwrap()[0].status, SessionStatus::Running);
    monitor.complete(session, "done").unwrap();
}

#[test]
fn registering_again_does_not_undo_an_abort() {
    let gate = gate();
    let (monitor, ado) = (gate.monitor(), authorization(&gate));
    let session = monitor.register(&ado).unwrap();
    monitor.abort(session, "ann", "stop").unwrap();
    monitor.complete(session, "stopped").unwrap();

    monitor.register(&ado).unwrap();

    assert!(matches!(monitor.checkpoint_blocking(session), Err(Error::Aborted { .. })));
}

#[test]
fn completing_a_paused_session_strands_no_worker() {
    let gate = gate();
    let monitor = gate.monitor();
    let session = monitor.register(&authorization(&gate)).unwrap();
    monitor.pause(session, "ann", "").unwrap();
    let mut worker = pin!(monitor.checkpoint(session));
    assert!(poll_once(worker.as_mut()).is_pending());

    monitor.complete(session, "gave up").unwrap();

    assert!(matches!(poll_once(worker), Poll::Ready(Err(Error::Aborted { .. }))));
}

#[test]
fn a_monitor_that_outlives_its_gates_handle_still_hears_other_processes() {
    let folder = tempfile::tempdir().unwrap();
    let (monitor, elsewhere) = (gate_in(&folder).monitor(), gate_in(&folder));
    let session = monitor.register(&authorization(&elsewhere)).unwrap();

    elsewhere.monitor().abort(session, "ann", "").unwrap();

    eventually(|| monitor.checkpoint_blocking(session).err());
}

#[test]
fn work_belongs_to_the_process_that_last_registered_it() {
    let folder = tempfile::tempdir().unwrap();
    let (first, second) = (gate_in(&folder), gate_in(&folder).monitor());
    let ado = authorization(&first);
    first.monitor().register(&ado).unwrap();
    drop(first);
    eventually(|| (second.sessions().unwrap()[0].status == SessionStatus::Lost).then_some(()));

    let session = second.register(&ado).unwrap();

    assert_eq!(second.sessions().unwrap()[0].status, SessionStatus::Running);
    second.pause(session, "ann", "").unwrap();
}
