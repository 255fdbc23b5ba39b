//! A contract gate looks at an API before the agent relies on it. A renamed field routes to abort,
//! and an added one to execute.
//!
//! Run it with `cargo run --example guarded_graph`.

use serde_json::{Value, json};
use shani::graph::{Context, ContractGate, END, State, StateGraph, trust_edge};

/// Host code fills both specs. A model that could write them could make them agree.
#[derive(State)]
struct Lookup {
    pinned: Value,
    live: Value,
    outcome: String,
}

fn orders_api(fields: &[&str]) -> Value {
    let properties: Value = fields.iter().map(|&name| (name, json!({"type": "string"}))).collect();
    let body =
        json!({"application/json": {"schema": {"type": "object", "properties": properties}}});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Orders", "version": "1"},
        "paths": {"/order": {"get": {"responses": {"200": {"description": "An order", "content": body}}}}},
    })
}

fn execute(_: &Lookup) -> LookupUpdate {
    LookupUpdate::default().outcome("execute: the call is safe to make".into())
}

fn abort(_: &Lookup, cx: &Context) -> LookupUpdate {
    let findings = cx.contract_verdict().map(ToString::to_string).unwrap_or_default();
    LookupUpdate::default().outcome(format!("abort: {findings}"))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let app = StateGraph::new()
        .add_node("guard", ContractGate::from_state(|it: &Lookup| (&it.pinned, &it.live)))
        .add_node("execute", execute)
        .add_node("abort", abort)
        .set_entry_point("guard")
        .add_conditional_edges("guard", trust_edge("execute", "abort"))
        .add_edge("execute", END)
        .add_edge("abort", END)
        .require_gate("execute", "guard")
        .compile()?;

    let pinned = orders_api(&["id", "order_status"]);
    let changes = [("renamed", &["id", "status"][..]), ("added", &["id", "order_status", "eta"])];
    for (change, fields) in changes {
        let (pinned, live, outcome) = (pinned.clone(), orders_api(fields), String::new());
        let run = app.invoke(Lookup { pinned, live, outcome }).await?;
        println!("a field is {change} -> {}", run.state().outcome);
    }
    Ok(())
}
