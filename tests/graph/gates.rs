use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shani::{
    AgentIdentityManager, Handoff, TrustScoreTracker,
    graph::{
        Activity, Context, ContractGate, END, GovernancePolicy, PolicyCheckpoint, Refusal, START,
        State, StateGraph, Status, TrustGate, Verdict, fan_out, route, trust_edge, trust_router,
    },
    testing::{Reply, TestGate},
};

use crate::support::{Trail, TrailUpdate, chains, log, note, noting, visits};

fn scoring(score: f64) -> TrustGate<Trail> {
    let tracker = TrustScoreTracker::default();
    tracker.set_score("agent", score).unwrap();
    TrustGate::new("agent", &tracker)
}

#[tokio::test]
async fn a_score_fails_goes_to_review_or_passes() {
    for (score, routed, unrouted) in
        [(0.59, "no", "no"), (0.6, "look", "no"), (0.79, "look", "no"), (0.8, "yes", "yes")]
    {
        let graph = |names| {
            let gate = scoring(score).min_score(0.6).review_threshold(0.8);
            chains(noting(names).add_node("vet", gate), "a vet, yes END, no END")
        };
        let edge = trust_edge("yes", "no");
        let two = graph(&["a", "yes", "no"]).add_conditional_edges("vet", edge.clone());
        assert_eq!(visits(two).await, format!("a {unrouted}"));
        let three =
            graph(&["a", "yes", "no", "look"]).add_conditional_edges("vet", edge.review("look"));
        assert_eq!(visits(three.add_edge("look", END)).await, format!("a {routed}"));
    }
}

#[tokio::test]
async fn a_verdict_with_no_route_ends_the_run_as_denied() {
    let graph = chains(noting(&["a", "b"]).add_node("vet", scoring(0.1)), "a vet, b END");
    let graph = graph.add_conditional_edges("vet", trust_router([(Verdict::Pass, "b")]));
    let run = graph.compile().unwrap().invoke(Trail::default()).await.unwrap();
    assert_eq!((run.status(), &run.state().visits[..]), (Status::Denied, &["a".into()][..]));
    assert_eq!(run.context().denied("vet"), Some(&Refusal::Unrouted { verdict: Verdict::Fail }));
    assert_eq!(run.context().trust_result().unwrap().reason, "`agent` scores 0.1, below 0.5");
}

#[tokio::test]
async fn no_branch_sees_the_verdict_of_another_and_no_edge_an_old_one() {
    fn report(_: &Trail, cx: &Context) -> TrailUpdate {
        let verdict = cx.trust_result().map_or("none".into(), |result| result.verdict.to_string());
        TrailUpdate::default().visits([format!("{}={verdict}", cx.node())])
    }
    let stale =
        route(["join"], |_: &Trail, cx: &Context| cx.trust_result().map_or("join", |_| "stale"));
    let graph = noting(&["fork"]).add_node("good", scoring(0.9)).add_node("bad", scoring(0.1));
    let graph =
        ["a", "b", "join"].into_iter().fold(graph, |graph, name| graph.add_node(name, report));
    let graph = chains(graph, "fork good, fork bad, join END")
        .add_conditional_edges("good", trust_edge("a", END))
        .add_conditional_edges("bad", trust_edge(END, "b"))
        .add_conditional_edges("a", stale)
        .add_join(["b"], "join");
    assert_eq!(visits(graph).await, "fork a=pass b=fail join=none");
}

#[tokio::test]
async fn each_round_of_a_cycle_is_judged_afresh_and_audited() {
    let gate = TestGate::new();
    let tracker = gate.trust();
    let graph = StateGraph::new()
        .add_node("vet", TrustGate::new("agent", &tracker).min_score(0.3))
        .add_node("work", move |_: &Trail| tracker.record_failure("agent", 0.2).map(drop))
        .add_conditional_edges(START, fan_out("vet", |_| ["only"]))
        .add_conditional_edges("vet", trust_edge("work", END))
        .add_edge("work", "vet");
    let run = gate.scope(graph.compile().unwrap().invoke(Trail::default())).await.unwrap();
    assert_eq!(run.context().trust_result_of("vet").unwrap().score, 0.1);
    let verdicts: Vec<_> =
        log(&gate).into_iter().filter(|it| it.step == "vet").map(|it| it.status.as_str()).collect();
    assert_eq!(verdicts, ["GATE_PASSED", "GATE_PASSED", "GATE_FAILED"]);
}

#[test]
fn capabilities_need_an_identity_that_has_them() {
    let (identities, tracker) = (AgentIdentityManager::default(), TrustScoreTracker::default());
    let root = identities.create_identity("root", ["*"]).unwrap();
    identities.create_identity("reader", ["read"]).unwrap();
    let gate = TrustGate::chosen_by(String::clone, &tracker).identity_manager(&identities);
    let gate = gate.required_capabilities(["read", "write"]);
    let judge = |agent: &str| gate.evaluate(&agent.to_owned(), "").unwrap();

    assert_eq!((judge("root").verdict, judge("root").agent_did), (Verdict::Pass, Some(root.did())));
    assert_eq!(judge("root").capabilities_checked, ["read", "write"]);
    assert_eq!(judge("reader").reason, "`reader` lacks the capabilities: write");
    identities.revoke("root").unwrap();
    assert_eq!(["root", "reader", "nobody"].map(|agent| judge(agent).verdict), [Verdict::Fail; 3]);
}

#[tokio::test]
async fn a_handoff_names_the_agent_in_its_own_run_alone() {
    #[derive(State, Default)]
    struct Relay {
        handoff: Option<Handoff<String>>,
    }
    let (identities, tracker) = (AgentIdentityManager::default(), TrustScoreTracker::default());
    let sender = identities.create_identity("sender", ["x"]).unwrap();
    let to = identities.create_identity("recipient", ["x"]).unwrap().did();
    let send = move |state: &Relay, cx: &Context| {
        let fresh = sender.hand_off(to, cx.run_id(), "task".to_owned()).unwrap();
        RelayUpdate::default().handoff(state.handoff.clone().or(Some(fresh)))
    };
    let gate = TrustGate::signer_of(|state: &Relay| state.handoff.as_ref(), to, &tracker);
    let graph = StateGraph::new()
        .add_node("send", send)
        .add_node("vet", gate.identity_manager(&identities));
    let graph = graph.set_entry_point("send").add_edge("send", "vet");
    let app = graph.add_conditional_edges("vet", trust_edge(END, END)).compile().unwrap();

    let first = app.invoke(Relay::default()).await.unwrap();
    let result = first.context().trust_result().unwrap();
    assert_eq!((result.verdict, result.agent.as_deref()), (Verdict::Pass, Some("sender")));
    let replayed = app.invoke(first.into_state()).await.unwrap();
    let result = replayed.context().trust_result().unwrap();
    assert_eq!(
        (result.verdict, &*result.reason),
        (Verdict::Fail, "the handoff belongs to another run")
    );
}

#[test]
fn a_policy_lists_every_violation_and_no_matched_text() {
    let policy = GovernancePolicy::new("p")
        .max_tokens(10)
        .max_tool_calls(2)
        .blocked_tools(["shell"])
        .allowed_tools(["shell", "search"])
        .allowed_models(["small"])
        .blocked_patterns(["hunter2", r"^rm\s+-rf", "absent"]);
    let (escaped, plain) = (json!({"steps": [{"run": "RM\t-rf /"}]}), json!({}));
    let activity =
        Activity::new().messages(["fine", "it is HUNTER2", "hunter2!"]).tokens(11).model("big");
    let result = policy.check(&activity.tool_calls([
        ("shell", &escaped),
        ("mail", &plain),
        ("x_hunter2", &plain),
    ]));
    let expected = [
        "11 tokens exceed max_tokens (10)",
        "3 tool calls exceed max_tool_calls (2)",
        "tool `mail` is not in allowed_tools",
        "tool `shell` is blocked",
        "tool (name withheld) is not in allowed_tools",
        "model `big` is not in allowed_models",
        "blocked pattern 1 matches in message 2 and in 1 more",
        "blocked pattern 2 matches in tool call 1",
    ];
    assert_eq!(
        (result.verdict, &result.policy_violations[..]),
        (Verdict::Fail, &expected.map(String::from)[..])
    );
    assert!(!format!("{result:?}").to_lowercase().contains("hunter2"));

    let within = Activity::new().tokens(10).model("small").tool_calls([("search", &plain); 2]);
    assert_eq!(policy.check(&within).verdict, Verdict::Pass);
    assert_eq!(policy.check(&Activity::new()).policy_violations.len(), 2, "unknown is not within");
}

#[test]
fn word_boundaries_hold_in_any_script() {
    let policy = GovernancePolicy::new("p").blocked_patterns([r"\bclé\b", r"\\b", r"a\B+b"]);
    let texts = ["ma CLÉ!", "clés", "débâclé", r"a \b", "ab", "a b"];
    let blocked =
        texts.map(|text| policy.check(&Activity::new().messages([text])).verdict == Verdict::Fail);
    assert_eq!(blocked, [true, false, false, true, true, false]);
}

fn checkpoint(name: &str) -> shani::graph::Graph<Trail> {
    let gate =
        PolicyCheckpoint::named(name, |state: &Trail| Activity::new().messages(&state.visits));
    let graph =
        StateGraph::new().add_node("check", gate).add_node("act", note).set_entry_point("check");
    graph
        .add_conditional_edges("check", trust_edge("act", END))
        .add_edge("act", END)
        .compile()
        .unwrap()
}

#[tokio::test]
async fn a_checkpoint_in_the_policy_file_asks_a_real_person() {
    let policy = "agents.a.granted_dsal = 4\n\
                  [checkpoints.release]\nblocked_patterns = ['secret']\nrequire_human_approval = true";
    let (gate, app) = (TestGate::with_policy(policy).unwrap(), checkpoint("release"));
    let run = async |text: &str| {
        gate.scope(app.invoke(Trail { visits: vec![text.into()], count: 0 })).await.unwrap()
    };
    let verdict = |run: shani::graph::Run<Trail>| run.context().trust_result().unwrap().verdict;

    assert_eq!((verdict(run("a SECRET").await), gate.asked().len()), (Verdict::Fail, 0));
    gate.reply_next(Reply::Deny("not today".into()));
    assert!(run("hello").await.context().trust_result().unwrap().reason.contains("not today"));
    let waiting = run("private words").await;
    assert_eq!(waiting.status(), Status::Waiting);
    let request =
        gate.approvals().approve(waiting.waits()[0].request_id().unwrap(), "dana", "").unwrap();
    assert_eq!(request.tool, "checkpoint:release");
    assert!(!format!("{request:?}").contains("private words"));
    assert_eq!(verdict(gate.scope(waiting.resume()).await.unwrap()), Verdict::Pass);

    let missing = gate.scope(checkpoint("typo").invoke(Trail::default())).await.unwrap_err();
    assert!(missing.to_string().contains("[checkpoints.typo] needs to be in the policy"));
}

#[tokio::test]
async fn a_contract_gate_fails_a_break_and_reviews_under_strict() {
    #[derive(State, Serialize, Deserialize)]
    struct Specs {
        old: Value,
        new: Value,
    }
    let spec = |fields: Value| json!({"type": "object", "properties": fields});
    let old = spec(json!({"id": {"type": "string"}}));
    for (new, lenient, strict) in [
        (spec(json!({"key": {"type": "string"}})), Verdict::Fail, Verdict::Fail),
        (
            spec(json!({"id": {"type": "string", "deprecated": true}})),
            Verdict::Pass,
            Verdict::Review,
        ),
        (old.clone(), Verdict::Pass, Verdict::Pass),
        (json!("no spec"), Verdict::Fail, Verdict::Fail),
    ] {
        assert_eq!(ContractGate::new(old.clone(), new.clone()).evaluate(&()).verdict, lenient);
        let gate = ContractGate::from_state(|specs: &Specs| (&specs.old, &specs.new)).strict(true);
        let graph = StateGraph::new().add_node("vet", gate).set_entry_point("vet");
        let app = graph.add_conditional_edges("vet", trust_edge(END, END)).compile().unwrap();
        let (gate, is_spec) = (TestGate::new(), new.is_object());
        drop(gate.scope(app.invoke_durable("run", Specs { old: old.clone(), new })).await.unwrap());
        let stored = gate.scope(app.resume("run")).await.unwrap();
        assert_eq!(stored.context().trust_result().unwrap().verdict, strict);
        let blocks = stored.context().contract_verdict().map(|verdict| verdict.should_block);
        assert_eq!(blocks, is_spec.then_some(strict == Verdict::Fail));
    }
}
