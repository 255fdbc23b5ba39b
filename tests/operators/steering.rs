//! Pausing, resuming and aborting governed bodies.

use std::{pin::pin, sync::mpsc, thread, time::Duration};

use shani::{
    Error,
    audit::Status,
    checkpoint, checkpoint_blocking, governed, heartbeat,
    operator::{OperatorError, SessionStatus},
};
use tokio::time::timeout;

use crate::support::*;

const SOON: Duration = Duration::from_secs(20);

#[test]
fn outside_a_governed_body_they_do_nothing() {
    heartbeat("nobody hears this");
    assert!(checkpoint_blocking().is_ok() && !is_held());
}

#[test]
fn a_sync_body_waits_at_its_checkpoint_until_it_is_resumed() {
    let (gate, (paused, is_paused)) = (gate(), mpsc::channel());
    let body = || {
        gate.monitor().pause(this_call(), "ann", "wait").unwrap();
        paused.send(this_call()).unwrap();
        checkpoint_blocking()?;
        Ok(logged(&gate, Status::Resumed).len())
    };
    thread::scope(|scope| {
        let call = scope.spawn(|| gate.in_scope(|| outer(body)));
        let id = is_paused.recv().unwrap();
        thread::sleep(Duration::from_millis(50));
        gate.monitor().resume(id, "bob", "go on").unwrap();
        assert_eq!(call.join().unwrap().unwrap(), 1, "it went on before it was resumed");
    });
}

#[tokio::test]
async fn a_paused_async_body_holds_no_thread_and_is_woken_by_an_abort() {
    let gate = gate();
    let (monitor, (paused, is_paused)) = (gate.monitor(), tokio::sync::oneshot::channel());
    let call = tokio::spawn(gate.scope(job(async move {
        monitor.pause(this_call(), "ann", "").unwrap();
        paused.send(this_call()).unwrap();
        checkpoint().await
    })));

    gate.monitor().abort(is_paused.await.unwrap(), "bob", "wrong cluster").unwrap();

    let error = call.await.unwrap().unwrap_err();
    assert_eq!(error.to_string(), "Aborted by bob: wrong cluster. Do not try again.");
    assert_eq!(logged(&gate, Status::Failed).len(), 1);
}

#[test]
fn a_call_that_is_paused_aborted_and_resumed_stays_aborted() {
    let gate = gate();
    let monitor = gate.monitor();
    let is_final = |result| matches!(result, Err(OperatorError::Refused(_)));
    let body = || {
        monitor.pause(this_call(), "ann", "").unwrap();
        monitor.abort(this_call(), "ann", "no").unwrap();
        assert!(is_final(monitor.resume(this_call(), "bob", "")));
        assert!(matches!(checkpoint_blocking(), Err(Error::Aborted { .. })));
        assert!(matches!(checkpoint_blocking(), Err(Error::Aborted { .. })));
        assert_eq!(monitor.sessions()?[0].status, SessionStatus::Aborted);
        Ok(this_call())
    };
    let ended = gate.in_scope(|| outer(body)).unwrap();

    assert!(is_final(monitor.resume(ended, "bob", "")));
    assert!(logged(&gate, Status::Resumed).is_empty());
}

#[test]
fn an_intervention_touches_one_call_and_is_logged_with_it() {
    let gate = gate();
    let body = || {
        let parent = this_call();
        let child = inner(|| {
            gate.monitor().pause(this_call(), "ann", "one moment").unwrap();
            assert!(is_held());
            Ok(this_call())
        })?;
        assert!(!is_held() && child != parent);
        Ok(child)
    };
    let child = gate.in_scope(|| outer(body)).unwrap();

    let pause = serde_json::to_value(&logged(&gate, Status::Paused)[0]).unwrap();
    for (field, value) in [
        ("step", "mid_execution"),
        ("event", "paused"),
        ("authority", "ann"),
        ("detail", "one moment"),
        ("tool", "inner"),
        ("decision_id", &child.to_string()),
    ] {
        assert_eq!(pause[field], value);
    }
    gate.audit().verify().unwrap();
}

#[test]
fn what_stops_a_call_stops_the_calls_inside_it() {
    let gate = gate();
    let monitor = gate.monitor();
    let statuses = || monitor.sessions().unwrap().iter().map(|it| it.status).collect::<Vec<_>>();
    let body = || {
        let parent = this_call();
        inner(|| {
            monitor.pause(parent, "ann", "").unwrap();
            assert!(is_held());
            assert_eq!(statuses(), [SessionStatus::Paused; 2]);
            monitor.resume(parent, "ann", "").unwrap();
            assert!(!is_held());
            monitor.abort(parent, "ann", "").unwrap();
            assert_eq!(statuses(), [SessionStatus::Aborted; 2]);
            checkpoint_blocking()
        })
        .unwrap_err();
        inner(|| -> Result<(), _> { unreachable!("its parent was aborted") })
    };
    assert!(matches!(gate.in_scope(|| outer(body)), Err(Error::Aborted { .. })));
}

#[tokio::test]
async fn a_paused_call_starts_no_other() {
    let gate = gate();
    let body = async {
        gate.monitor().pause(this_call(), "ann", "").unwrap();
        let mut nested = pin!(job(async { Ok("ran") }));
        assert!(timeout(Duration::from_millis(200), &mut nested).await.is_err());
        let unable_to_wait = inner(|| Ok(()));
        assert!(unable_to_wait.unwrap_err().to_string().contains("is paused"));
        assert_eq!(logged(&gate, Status::Authorized).len(), 1);

        gate.monitor().resume(this_call(), "ann", "").unwrap();
        nested.await
    };
    assert_eq!(gate.scope(job(body)).await.unwrap(), "ran");
}

#[governed(blast_radius = "significant")]
async fn fail_over() -> Result<(), Error> {
    Ok(())
}

#[tokio::test]
async fn an_abort_ends_a_nested_call_that_waits_for_a_person() {
    let gate = gate();
    let agent = gate.agent("ops").unwrap().wait(Duration::from_secs(600));
    let call = tokio::spawn(agent.scope(job(fail_over())));
    while gate.asked().is_empty() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    // Time for the nested call to settle into its wait.
    tokio::time::sleep(Duration::from_millis(100)).await;

    let monitor = gate.monitor();
    monitor.abort(monitor.sessions().unwrap()[0].id, "ann", "").unwrap();

    assert!(matches!(timeout(SOON, call).await, Ok(Ok(Err(Error::Aborted { .. })))));
}

#[governed(blast_radius = "isolated", skip(then))]
fn sign_in(password: &str, then: impl FnOnce()) -> Result<(), Error> {
    heartbeat(format!("trying {password}, {}", "on and on ".repeat(1000)));
    then();
    Ok(())
}

#[test]
fn progress_is_shown_without_secrets_and_only_while_the_call_runs() {
    let gate = gate();
    let look = || {
        let progress = eventually(|| gate.monitor().sessions().unwrap()[0].progress.clone());
        assert!(progress.message.starts_with("trying ") && progress.message.len() <= 500);
        assert!(!progress.message.contains("hunter2-marker"), "{}", progress.message);
    };
    gate.in_scope(|| sign_in("hunter2-marker", look)).unwrap();
    assert!(gate.monitor().sessions().unwrap().is_empty());
}
