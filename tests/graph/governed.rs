use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use serde::{Deserialize, Serialize};
use serde_json::json;
use shani::{
    DenialCode, Evidence, TrustScoreTracker, governed,
    graph::{
        Context, END, Refusal, Retry, START, State, StateGraph, Status, TrustGate, fan_out,
        trust_edge, with,
    },
    testing::{Reply, TestGate},
};

use crate::{
    support::{Trail, TrailUpdate, World, chains, noting, single},
    tools::{charge, drain, label, restart},
};

#[derive(State, Default, Serialize, Deserialize)]
struct Incident {
    host: String,
    #[state(append)]
    evidence: Vec<Evidence>,
    isolated: bool,
}

async fn triage(_: &Incident) -> anyhow::Result<IncidentUpdate> {
    Ok(IncidentUpdate::default().evidence([Evidence::new("edr", "beacon", 0.9)]))
}

#[governed(decision_type = "network_action", blast_radius = "significant",
           skip(state), target = state.host, evidence = state.evidence)]
async fn isolate(state: &Incident) -> anyhow::Result<IncidentUpdate> {
    Ok(IncidentUpdate::default().isolated(true))
}

async fn escalate(state: &Incident, cx: &Context) -> anyhow::Result<IncidentUpdate> {
    anyhow::bail!("{}: {}", state.host, cx.trust_result().unwrap().reason)
}

#[tokio::test]
async fn an_incident_is_vetted_then_isolated_with_approval() -> anyhow::Result<()> {
    let (gate, tracker) = (TestGate::new().replying(Reply::Approve), TrustScoreTracker::default());
    let app = StateGraph::new()
        .add_node("triage", triage)
        .add_node("vet", TrustGate::new("triage/v1", &tracker).min_score(0.7))
        .add_node("isolate", isolate)
        .add_node("escalate", escalate)
        .set_entry_point("triage")
        .add_edge("triage", "vet")
        .add_conditional_edges("vet", trust_edge("isolate", "escalate"))
        .add_edge("isolate", END)
        .add_edge("escalate", END)
        .require_gate("isolate", "vet")
        .compile()?;
    let incident = || Incident { host: "web-3".into(), ..Incident::default() };

    let escalated = gate.scope(app.invoke(incident())).await.err().unwrap();
    assert_eq!(escalated.cause().to_string(), "web-3: `triage/v1` scores 0.5, below 0.7");
    tracker.set_score("triage/v1", 0.7)?;
    let in_memory = gate.scope(app.invoke(incident())).await?;
    let durable = gate.scope(app.invoke_durable("case-17", incident())).await?;
    for run in [in_memory, durable, gate.scope(app.resume("case-17")).await?] {
        assert_eq!((run.status(), run.state().isolated), (Status::Finished, true));
        assert_eq!(run.context().ado("isolate").unwrap().target.as_deref(), Some("web-3"));
    }
    assert_eq!(gate.asked().iter().map(|it| it.evidence.len()).collect::<Vec<_>>(), [1, 1]);
    Ok(())
}

async fn restarting(world: &&World, _: &Trail, cx: &Context) -> Result<TrailUpdate, String> {
    // The executor cannot look into this error, and must not need to.
    restart(world, cx.item().unwrap_or(cx.node())).await.map_err(|_| "opaque".to_owned())?;
    Ok(TrailUpdate::default().visits([cx.item().unwrap_or(cx.node()).to_owned()]))
}

#[tokio::test]
async fn lineage_follows_each_branch() {
    let (gate, world) = (TestGate::new().replying(Reply::Approve), World::new());
    let graph = ["a", "b", "c"].into_iter().fold(noting(&["first", "plain"]), |graph, name| {
        graph.add_node(name, with(world, restarting))
    });
    let app = chains(graph, "first a plain b END, a c END").compile().unwrap();
    let run = gate.scope(app.invoke(Trail::default())).await.unwrap();
    let ado = |node| run.context().ado(node).unwrap();
    let of_a = Some(ado("a").decision_id);
    assert_eq!(["a", "b", "c"].map(|node| ado(node).parent_decision_id), [None, of_a, of_a]);
}

#[tokio::test]
async fn a_denial_ends_its_branch_and_its_join_unless_it_is_routed() {
    let (gate, world) = (TestGate::new().replying(Reply::Deny("no".into())), World::new());
    let graph = || {
        let graph = noting(&["fork", "a", "b", "join"]).add_node("act", with(world, restarting));
        let graph = chains(graph, "fork act, fork a b, join END").add_join(["act", "b"], "join");
        graph.retry("act", Retry::attempts(5))
    };
    let run = gate.scope(graph().compile().unwrap().invoke(Trail::default())).await.unwrap();
    assert_eq!((run.status(), run.state().visits.join(" ")), (Status::Denied, "fork a b".into()));
    let refusal = run.context().denied("act");
    assert!(matches!(refusal, Some(Refusal::Denied { code: DenialCode::Refused, .. })));
    let denials = crate::support::log(&gate).into_iter().filter(|it| it.code.is_some()).count();
    assert_eq!(denials, 1, "a refusal is never retried");

    let explain = |_: &Trail, cx: &Context| {
        TrailUpdate::default().visits([cx.denied("act").unwrap().to_string()])
    };
    let routed = graph()
        .add_node("explain", explain)
        .on_denied("act", "explain")
        .add_edge("explain", "join");
    let run = gate.scope(routed.compile().unwrap().invoke(Trail::default())).await.unwrap();
    assert_eq!(run.status(), Status::Finished);
    assert_eq!(run.state().visits[2..], ["denied: This call was denied by first: no", "b", "join"]);
    assert_eq!(world.effects(), "");
}

#[tokio::test]
async fn three_hosts_at_once_are_three_requests_and_nobody_is_asked_twice() {
    for durable in [false, true] {
        let (gate, world) = (TestGate::new(), World::new());
        let graph = StateGraph::new().add_node("act", with(world, restarting)).add_edge("act", END);
        let app = graph
            .add_conditional_edges(START, fan_out("act", |_| ["h1", "h2", "h3"]))
            .compile()
            .unwrap();
        let run = match durable {
            true => gate.scope(app.invoke_durable("run", Trail::default())).await.unwrap(),
            false => gate.scope(app.invoke(Trail::default())).await.unwrap(),
        };
        let ids: Vec<_> = run.waits().iter().map(|wait| wait.request_id().unwrap()).collect();
        assert_eq!((ids.len(), gate.approvals().list().unwrap().len()), (3, 3));

        gate.approvals().approve(ids[2], "first", "").unwrap();
        gate.approvals().deny(ids[0], "first", "").unwrap();
        let run = gate.scope(async { run.resume().await?.resume().await }).await.unwrap();
        assert_eq!((run.status(), world.effects()), (Status::Waiting, "restart h3".into()));
        assert_eq!(
            run.waits().iter().map(|wait| wait.request_id()).collect::<Vec<_>>(),
            [Some(ids[1])]
        );
        assert_eq!(run.denials().map(|denial| denial.1).collect::<Vec<_>>(), [Some(&json!("h1"))]);

        gate.approvals().approve(ids[1], "first", "").unwrap();
        let run = gate.scope(run.resume()).await.unwrap();
        assert_eq!((run.status(), run.state().visits.join(" ")), (Status::Denied, "h2 h3".into()));
        assert_eq!((world.effects(), gate.asked().len()), ("restart h3, restart h2".into(), 3));
    }
}

#[tokio::test]
async fn no_other_run_or_caller_can_spend_an_approval() {
    let (gate, world) = (TestGate::new(), World::new());
    let app = single(with(world, restarting)).compile().unwrap();
    let others = gate.scope(async {
        let first = app.invoke_durable("run", Trail::default()).await.unwrap();
        gate.approvals().approve(first.waits()[0].request_id().unwrap(), "first", "").unwrap();
        gate.runs().delete("run").unwrap();
        assert!(restart(world, "only").await.is_err());
        [app.invoke(Trail::default()).await, app.invoke_durable("run", Trail::default()).await]
    });
    assert_eq!(others.await.map(|run| run.unwrap().status()), [Status::Waiting; 2]);
    assert_eq!(world.effects(), "");
}

/// Runs a node that fails once after its calls. Gives the effects, and what people were told.
async fn retried<F>(
    calls: impl Fn(&'static World, u32) -> F + Copy + Send + Sync + 'static,
) -> (String, Vec<String>)
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    let (gate, world, attempts) = (TestGate::new(), World::new(), AtomicU32::new(0));
    let node = move |_: &Trail| {
        let attempt = attempts.fetch_add(1, SeqCst);
        async move {
            calls(world, attempt).await?;
            anyhow::ensure!(attempt > 0, "flaky");
            Ok(())
        }
    };
    let app = single(node)
        .retry("only", Retry::attempts(2).backoff(Default::default(), Default::default()));
    drop(gate.scope(app.compile().unwrap().invoke(Trail::default())).await.unwrap());
    let told = gate.asked().into_iter().map(|request| request.concern.unwrap());
    (world.effects(), told.map(|text| text[..text.find(" at 2").unwrap()].to_owned()).collect())
}

#[tokio::test]
async fn a_retry_replays_what_it_can_and_asks_about_the_rest() {
    const BEGAN: &str = "An earlier attempt at this node began this";
    let replayed = retried(async |world, _| {
        assert_eq!([drain(world, "web").await?, drain(world, "web").await?], [3, 3]);
        Ok(label(world, "web").map(drop)?)
    });
    assert_eq!(replayed.await, ("drain web, drain web, label web, label web".into(), vec![]));

    let insistent = retried(async |world, _| {
        if charge(world, 5).await.is_err() {
            charge(world, 5).await?;
        }
        Ok(())
    });
    assert_eq!(insistent.await, ("charge 5".into(), vec![format!("{BEGAN} call")]));

    let changed = retried(async |world, attempt| {
        Ok(drain(world, &format!("web-{attempt}")).await.map(drop)?)
    });
    let told = format!("{BEGAN} tool here, with other arguments,");
    assert_eq!(changed.await, ("drain web-0".into(), vec![told]));
}

#[tokio::test]
async fn a_replayed_call_covers_the_calls_inside_it() {
    #[governed(blast_radius = "limited", skip(world))]
    async fn settle(world: &World) -> anyhow::Result<()> {
        Ok(charge(world, 1).await.map(drop)?)
    }
    let nested = retried(async |world, attempt| {
        settle(world).await?;
        if attempt > 0 {
            charge(world, 2).await?;
        }
        Ok(())
    });
    assert_eq!(nested.await, ("charge 1, charge 2".into(), vec![]));
}

#[tokio::test]
async fn calls_in_an_inner_graph_or_a_carried_task_belong_to_the_visit() {
    async fn spawning(world: &&'static World, _: &Trail, cx: &Context) -> anyhow::Result<()> {
        tokio::spawn(cx.scope(drain(world, "task"))).await??;
        let world = *world;
        let blocking = cx.carry(move || label(world, "thread"));
        Ok(tokio::task::spawn_blocking(blocking).await?.map(drop)?)
    }
    let inner = retried(async |world, _| {
        drop(single(with(world, spawning)).compile()?.invoke(Trail::default()).await?);
        Ok(())
    });
    assert_eq!(inner.await, ("drain task, label thread, label thread".into(), vec![]));
}

#[tokio::test]
async fn each_node_can_have_its_own_agent() {
    let policy = "agents.strong.granted_dsal = 3\nagents.weak.granted_dsal = 1";
    let (gate, world) =
        (TestGate::with_policy(policy).unwrap().replying(Reply::Approve), World::new());
    let inner = StateGraph::new()
        .add_node("a", with(world, restarting))
        .add_node("b", with(world, restarting));
    let graph = StateGraph::new().add_subgraph("s", chains(inner.set_entry_point("a"), "a b END"));
    let graph =
        graph.agent("s/a", gate.agent("strong").unwrap()).agent("s", gate.agent("weak").unwrap());
    let app = graph.set_entry_point("s").add_edge("s", END).compile().unwrap();
    let run = app.invoke_durable("run", Trail::default()).await.unwrap();
    assert_eq!(run.context().ado("s/a").unwrap().agent, "strong");
    assert_eq!((run.status(), world.effects()), (Status::Denied, "restart s/a".into()));
}

#[tokio::test]
async fn an_abort_ends_the_run_for_good() {
    #[governed(blast_radius = "limited", skip(gate))]
    async fn migrate(gate: &shani::Gate) -> anyhow::Result<()> {
        gate.monitor().abort(shani::current_ado().unwrap().decision_id, "first", "stop")?;
        Ok(shani::checkpoint().await?)
    }
    let gate = TestGate::new();
    let node =
        with(shani::Gate::clone(&gate), async |gate: &shani::Gate, _: &Trail| migrate(gate).await);
    let app =
        single(node).on_denied("only", END).retry("only", Retry::attempts(3)).compile().unwrap();
    let run = gate.scope(app.invoke_durable("run", Trail::default())).await.unwrap();
    assert_eq!(run.context().denied("only").unwrap().to_string(), "aborted by first: stop");
    let again = gate.scope(app.resume("run")).await.unwrap();
    assert_eq!(
        (run.status(), again.status(), gate.asked().len()),
        (Status::Aborted, Status::Aborted, 0)
    );
}

#[tokio::test]
async fn a_contract_guard_denies_its_node() {
    const OLD: &str = "{type: object, properties: {id: {type: string}}}";
    const NEW: &str = "{type: object, properties: {key: {type: string}}}";
    #[shani::contract_guard(OLD, NEW)]
    async fn lookup(_: &Trail) -> anyhow::Result<()> {
        Ok(())
    }
    let run = single(lookup).compile().unwrap().invoke(Trail::default()).await.unwrap();
    assert!(matches!(run.context().denied("only"), Some(Refusal::ContractBlocked { .. })));
}
