//! An agent passes a trust gate, fails a few tasks and is sent to review. A policy checkpoint then
//! stops a blocked tool and a leaked key.
//!
//! Run it with `cargo run --example trust_graph`.

use serde_json::{Value, json};
use shani::{
    TrustScoreTracker,
    graph::{
        Activity, Context, END, GovernancePolicy, PolicyCheckpoint, State, StateGraph, TrustGate,
        trust_edge,
    },
};

const AGENT: &str = "researcher/v1";

#[derive(State, Default)]
struct Task {
    #[state(append)]
    messages: Vec<String>,
    #[state(append)]
    tool_calls: Vec<(String, Value)>,
    outcome: String,
}

fn activity(task: &Task) -> Activity<'_> {
    let calls = task.tool_calls.iter().map(|(name, arguments)| (name, arguments));
    Activity::new().messages(&task.messages).tool_calls(calls)
}

fn report(_: &Task, cx: &Context) -> TaskUpdate {
    let reason = cx.trust_result().map_or("", |result| &result.reason);
    TaskUpdate::default().outcome(format!("{}: {reason}", cx.node()))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let tracker = TrustScoreTracker::default();
    tracker.set_score(AGENT, 0.85)?;
    let policy = GovernancePolicy::new("production")
        .blocked_tools(["shell_exec"])
        .blocked_patterns([r"sk-[a-z0-9]{20}"]);

    let app = StateGraph::new()
        .add_node("vet", TrustGate::new(AGENT, &tracker).min_score(0.5).review_threshold(0.7))
        .add_node("check", PolicyCheckpoint::new(policy, activity))
        .add_node("publish", report)
        .add_node("review", report)
        .add_node("stop", report)
        .set_entry_point("vet")
        .add_conditional_edges("vet", trust_edge("check", "stop").review("review"))
        .add_conditional_edges("check", trust_edge("publish", "stop"))
        .add_edge("publish", END)
        .add_edge("review", END)
        .add_edge("stop", END)
        .require_gate("publish", "vet")
        .require_gate("publish", "check")
        .compile()?;
    let attempt = async |message: &str, tool: &str| {
        let (messages, tool_calls) = (vec![message.into()], vec![(tool.into(), json!({}))]);
        let run = app.invoke(Task { messages, tool_calls, ..Task::default() }).await?;
        println!("{}", run.state().outcome);
        anyhow::Ok(())
    };

    attempt("Here is the summary.", "search").await?;
    attempt("Let me just run this.", "shell_exec").await?;
    attempt("Use the key sk-0123456789abcdefghij.", "search").await?;

    for _ in 0..3 {
        tracker.record_failure(AGENT, 0.1)?;
    }
    attempt("Here is the summary.", "search").await
}
