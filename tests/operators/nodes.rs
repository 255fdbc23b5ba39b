//! Steering the governed calls of a graph's nodes.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use shani::{
    Error, checkpoint, governed,
    graph::{END, Graph, State, StateGraph, Status, with},
    heartbeat,
    operator::{HaltScope, Session},
    testing::TestGate,
};
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use crate::support::*;

#[derive(State, Default, Serialize, Deserialize)]
struct Copied {
    copied: bool,
    announced: bool,
}

#[governed(blast_radius = "limited", skip(may_end))]
async fn copy(may_end: watch::Receiver<bool>) -> Result<(), Error> {
    heartbeat("copying");
    loop {
        let is_last = *may_end.borrow();
        checkpoint().await?;
        if is_last {
            return Ok(());
        }
        sleep(Duration::from_millis(1)).await;
    }
}

async fn copy_node(may_end: &watch::Receiver<bool>, _: &Copied) -> Result<CopiedUpdate, Error> {
    copy(may_end.clone()).await?;
    Ok(CopiedUpdate::default().copied(true))
}

fn graph(may_end: watch::Receiver<bool>) -> Graph<Copied> {
    let copy = with(may_end, copy_node);
    let announce = |_: &Copied| CopiedUpdate::default().announced(true);
    let graph = StateGraph::new().add_node("copy", copy).add_node("announce", announce);
    let graph = graph.set_entry_point("copy").add_edge("copy", "announce");
    graph.add_edge("announce", END).compile().unwrap()
}

/// A durable run whose first node is in the middle of its call.
struct Underway {
    gate: TestGate,
    session: Session,
    may_end: watch::Sender<bool>,
    run: JoinHandle<(Status, bool)>,
}

impl Underway {
    async fn start() -> Self {
        let (gate, (may_end, told)) = (gate(), watch::channel(false));
        let run = tokio::spawn(gate.scope(async move {
            let run = graph(told).invoke_durable("run", Copied::default()).await.unwrap();
            (run.status(), run.state().announced)
        }));
        loop {
            sleep(Duration::from_millis(5)).await;
            let session = gate.monitor().sessions().unwrap().pop();
            if let Some(session) = session.filter(|session| session.progress.is_some()) {
                return Self { gate, session, may_end, run };
            }
        }
    }

    async fn assert_held(&self) {
        self.may_end.send(true).unwrap();
        sleep(Duration::from_millis(200)).await;
        assert!(!self.run.is_finished());
    }
}

#[tokio::test]
async fn a_paused_node_holds_its_run_until_it_is_resumed() {
    let underway = Underway::start().await;
    let (ann, id) = (underway.gate.operator("ann"), underway.session.id);
    ann.pause(id, "").unwrap();
    underway.assert_held().await;

    ann.resume(id, "").unwrap();

    assert_eq!(underway.run.await.unwrap(), (Status::Finished, true));
}

#[tokio::test]
async fn a_halt_holds_a_running_node_until_it_is_lifted() {
    let underway = Underway::start().await;
    let ann = underway.gate.operator("ann");
    ann.halt(HaltScope::default(), "").unwrap();
    underway.assert_held().await;

    ann.lift(HaltScope::default(), "").unwrap();

    assert_eq!(underway.run.await.unwrap(), (Status::Finished, true));
}

#[tokio::test]
async fn an_aborted_node_ends_its_run() {
    let underway = Underway::start().await;

    underway.gate.operator("ann").abort(underway.session.id, "").unwrap();

    assert_eq!(underway.run.await.unwrap(), (Status::Aborted, false));
}
