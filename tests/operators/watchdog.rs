//! Noticing calls that have gone silent.

use std::{
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use shani::{Error, Gate, checkpoint_blocking, heartbeat, operator::Silence};

use crate::support::*;

/// Several of the watchdog's rounds.
const A_WHILE: Duration = Duration::from_millis(700);
const AT_THE_LATEST: Duration = Duration::from_secs(30);

fn silences(gate: &Gate) -> Receiver<Silence> {
    let (report, reports) = mpsc::channel();
    let monitor = gate.monitor();
    monitor.on_silence(move |silence| drop(report.send(silence.clone())));
    monitor.silence_threshold(Duration::from_millis(100));
    reports
}

#[test]
fn each_silence_is_reported_once() {
    let gate = gate();
    let body = || {
        heartbeat("step 1");
        let silences = silences(&gate);
        let first = silences.recv_timeout(AT_THE_LATEST).unwrap();
        assert_eq!((first.session, first.progress.as_deref()), (this_call(), Some("step 1")));
        assert!(first.duration >= Duration::from_millis(100));
        assert!(silences.recv_timeout(A_WHILE).is_err());

        heartbeat("step 2");
        Ok(silences.recv_timeout(AT_THE_LATEST).unwrap())
    };
    assert_eq!(gate.in_scope(|| outer(body)).unwrap().progress.as_deref(), Some("step 2"));
}

#[test]
fn neither_a_paused_call_nor_the_one_that_waits_on_it_is_silent() {
    let gate = gate();
    let body = || {
        gate.monitor().pause(this_call(), "ann", "").unwrap();
        let silences = silences(&gate);
        assert!(silences.recv_timeout(A_WHILE).is_err());

        gate.monitor().resume(this_call(), "ann", "").unwrap();
        Ok(silences.recv_timeout(AT_THE_LATEST))
    };
    assert!(gate.in_scope(|| outer(|| inner(body))).unwrap().is_ok());
}

#[test]
fn the_handler_can_abort_the_silent_call() {
    let gate = gate();
    let monitor = gate.monitor();
    gate.monitor().silence_threshold(Duration::from_millis(1)).on_silence(move |silence| {
        monitor.abort(silence.session, "watchdog", "no heartbeat").unwrap();
    });

    let error = gate.in_scope(|| outer(|| Ok(eventually(|| checkpoint_blocking().err()))));

    assert!(matches!(error, Ok(Error::Aborted { authority, .. }) if authority == "watchdog"));
}
