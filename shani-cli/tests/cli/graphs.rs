use serde::{Deserialize, Serialize};
use serde_json::json;
use shani::graph::{Context, END, State, StateGraph, Status};

use crate::support::Project;

#[derive(State, Default, Serialize, Deserialize)]
struct Plan {
    replicas: i32,
}

async fn ask(_: &Plan, cx: &Context) -> anyhow::Result<PlanUpdate> {
    Ok(PlanUpdate::default().replicas(cx.ask("How many\u{1b}[2J more?").await?))
}

#[test]
fn a_run_is_listed_answered_shown_and_deleted() {
    let project = Project::new();
    let graph = StateGraph::new().add_node("ask", ask).set_entry_point("ask").add_edge("ask", END);
    let (app, agent) = (graph.compile().unwrap(), project.agent());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    project.shani(&["runs"]).exits(0).says("no durable runs");

    let run =
        runtime.block_on(agent.scope(app.invoke_durable("case-17", Plan::default()))).unwrap();
    let listed = &project.json(&["runs"])[0];
    assert_eq!([&listed["id"], &listed["status"]], ["case-17", "waiting"]);
    project.shani(&["runs", "show", "case-17"]).exits(0).says(r"How many\u{1b}[2J more?");
    project
        .shani(&["runs", "answer", "case-17", "1", "--question", "x"])
        .exits(2)
        .says("no open question");
    project.shani(&["runs", "answer", "case-17", "-3"]).exits(0);
    project.shani(&["runs", "answer", "case-17", "4"]).exits(2).says("no open question");

    assert_eq!(runtime.block_on(agent.scope(run.resume())).unwrap().status(), Status::Finished);
    assert_eq!(project.json(&["runs", "show", "case-17"]).get("state"), None);
    assert_eq!(
        project.json(&["runs", "show", "case-17", "--state"])["state"],
        json!({"replicas": -3})
    );
    project.shani(&["runs", "delete", "case-17"]).exits(0);
    project.shani(&["runs", "show", "case-17"]).exits(2).says("there is no run `case-17`");
}

#[test]
fn a_score_that_an_operator_sets_reaches_the_gate_and_the_log() {
    let project = Project::with_policy("[agents.ops]\ngranted_dsal = 4\nmin_trust = 0.4");
    let gate = project.gate();
    assert_eq!(project.json(&["trust"])[0]["score"], 0.5);
    project
        .shani(&["trust", "set", "ops", "0.3", "--note", "leak"])
        .exits(0)
        .says("calls are denied");
    for bad in ["NaN", "-0.1", "2"] {
        project.shani(&["trust", "set", "ops", bad]).exits(2).says("from 0 to 1");
    }
    assert_eq!(gate.trust().score("ops").unwrap(), 0.3);

    project.shani(&["trust", "show", "ops"]).exits(0).says("ops set to 0.3: leak");
    project.shani(&["trust", "set", "opps", "0"]).exits(0).says("lists no such agent");
    let signed = gate.audit().actions().unwrap().pop().unwrap();
    assert_eq!(
        (signed.status.as_str(), signed.authority.as_deref()),
        ("TRUST_CHANGED", Some("operator"))
    );
    project.shani(&["audit", "verify"]).exits(0);
}
