use shani::{
    TrustScoreTracker,
    graph::{
        END, Fault, GovernancePolicy, PolicyCheckpoint, START, StateGraph, TrustGate, Verdict,
        route, trust_edge, trust_router,
    },
};

use crate::support::{Trail, chains, note, noting};

fn gate() -> TrustGate<Trail> {
    TrustGate::new("agent", &TrustScoreTracker::default())
}

fn faults(graph: StateGraph<Trail>) -> Vec<Fault> {
    graph.compile().unwrap_err().faults().to_vec()
}

#[test]
fn all_faults_are_reported_together() {
    let graph = noting(&["a", "a", "island", "stuck", "x/y"]).add_node("vet", gate());
    let graph = chains(graph, "a vet stuck, a typo, island END").add_edge("a", START);
    let expected = [
        Fault::DuplicateNode("a".into()),
        Fault::BadName("x/y".into()),
        Fault::UnknownNode("typo".into()),
        Fault::Misplaced(START.into()),
        Fault::Unreachable("island".into()),
        Fault::DeadEnd("stuck".into()),
        Fault::UnreadVerdict("vet".into()),
    ];
    assert_eq!(faults(graph), expected);
}

#[test]
fn a_graph_and_each_subgraph_need_a_way_in_and_out() {
    let closed = || StateGraph::new().add_node("a", note).add_edge("a", END);
    assert_eq!(faults(closed()), [Fault::NoEntryPoint(START.into())]);
    let outer = StateGraph::new().add_subgraph("sub", closed()).set_entry_point("sub");
    let expected = [
        Fault::NoEntryPoint(format!("sub/{START}")),
        Fault::DeadEnd("sub".into()),
        Fault::Unreachable("sub/a".into()),
    ];
    assert_eq!(faults(outer), expected);
}

#[test]
fn only_a_gate_has_a_verdict() {
    let graph = noting(&["a"]).add_conditional_edges("a", trust_edge(END, END));
    assert_eq!(faults(graph), [Fault::NotAGate("a".into())]);
    let graph = chains(noting(&["a", "b"]), "a b END").require_gate("b", "a");
    assert_eq!(faults(graph), [Fault::NotAGate("a".into())]);
    let twice = trust_router([(Verdict::Pass, END), (Verdict::Pass, "a")]);
    let graph = noting(&["a"]).add_node("vet", gate()).add_edge("a", "vet");
    assert_eq!(
        faults(graph.add_conditional_edges("vet", twice)),
        [Fault::DuplicateRoute("vet".into())]
    );
}

#[test]
fn settings_that_cannot_work_do_not_compile() {
    let message = |graph: StateGraph<Trail>| {
        let graph = graph.set_entry_point("vet").add_conditional_edges("vet", trust_edge(END, END));
        graph.compile().unwrap_err().to_string()
    };
    let with = |gate: TrustGate<Trail>| StateGraph::new().add_node("vet", gate);
    assert!(
        message(with(gate().min_score(f64::NAN))).contains("min_score is a number from 0 to 1")
    );
    assert!(message(with(gate().min_score(0.8).review_threshold(0.6))).contains("below min_score"));
    assert!(message(with(gate().required_capabilities(["x"]))).contains("identity_manager"));
    assert!(message(with(gate()).max_concurrency(0)).contains("`max_concurrency` is set wrongly"));
    let policy = GovernancePolicy::new("p").blocked_patterns(["fine", "hunter2("]);
    let checkpoint = PolicyCheckpoint::new(policy, |_: &Trail| Default::default());
    let text = message(StateGraph::new().add_node("vet", checkpoint));
    assert!(text.ends_with("blocked pattern 2 is invalid: unclosed group"), "{text}");
}

#[test]
fn require_gate_prints_the_path_that_lacks_a_pass() {
    let guarded = |more: &str| {
        let graph = noting(&["triage", "isolate", "escalate"]).add_node("vet", gate());
        let graph = graph.add_conditional_edges("vet", trust_edge("isolate", "escalate"));
        chains(graph, &format!("triage vet, isolate END, {more}")).require_gate("isolate", "vet")
    };
    let text = |graph: StateGraph<Trail>| faults(graph)[0].to_string();
    assert!(guarded("escalate vet").compile().is_ok());
    let start = "`isolate` can run without a pass from `vet`: triage";
    assert_eq!(text(guarded("escalate isolate")), format!("{start} -> vet -> escalate -> isolate"));
    let direct = format!("{start} -> isolate");
    assert_eq!(text(guarded("escalate END").on_denied("triage", "isolate")), direct);
    let closure = route(["isolate", END], |_: &Trail, _| END);
    let graph = guarded("escalate END").add_conditional_edges("vet", closure);
    assert_eq!(text(graph), format!("{start} -> vet -> isolate"));
}

#[test]
fn a_subgraph_keeps_its_required_gates() {
    let inner = || {
        let graph = chains(noting(&["a", "act"]).add_node("vet", gate()), "a vet, act END");
        graph.add_conditional_edges("vet", trust_edge("act", END)).require_gate("act", "vet")
    };
    let outer = || chains(noting(&["first"]).add_subgraph("sub", inner()), "first sub END");
    assert!(outer().compile().is_ok());
    assert!(matches!(
        &faults(outer().add_edge("first", "sub/act"))[..],
        [Fault::GateBypassed { .. }]
    ));
}

#[test]
fn mermaid_draws_every_kind_of_edge_and_keeps_names_as_text() {
    let graph = noting(&["say \"hi\" <b>", "end"]).add_node("vet", gate());
    let graph = graph.add_edge("say \"hi\" <b>", "vet").on_denied("end", END).add_edge("end", END);
    let app = graph.add_conditional_edges("vet", trust_edge("end", END)).compile().unwrap();
    let expected = r#"flowchart TD
    n0(["start"])
    n1(["end"])
    n2["say #34;hi#34; #60;b#62;"]
    n3["end"]
    n4{"vet"}
    n0 --> n2
    n2 --> n4
    n3 -.->|denied| n1
    n3 --> n1
    n4 -.->|pass| n3
    n4 -.->|review| n1
    n4 -.->|fail| n1
"#;
    assert_eq!(app.mermaid(), expected);
}
