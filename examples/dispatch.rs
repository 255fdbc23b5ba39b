//! A hand-written dispatch loop, whose tools have only a name and JSON arguments.
//!
//! Run it with `cargo run --example dispatch`. It needs no set-up, key or network.

use serde_json::{Value, json};
use shani::{BlastRadius, Error, Gate, Toolset, toolset::Tool};

const POLICY: &str = r#"
wait = "0s"

[agents."support/v1"]
granted_dsal = 3

[tools.refund]
blast_radius = "limited"
target = "args.order"
redact = ["card"]

[[rules]]
name = "large refunds"
tool = "refund"
when = "args.amount > 100"
min_dsal = 2
"#;

fn dispatch(name: &str, arguments: &Value) -> anyhow::Result<String> {
    match name {
        "find_order" => Ok(format!("{} was delivered on Monday", arguments["order"])),
        "refund" => Ok(format!("refunded {} on {}", arguments["amount"], arguments["order"])),
        _ => anyhow::bail!("there is no tool `{name}`"),
    }
}

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let policy = folder.path().join("shani.toml");
    std::fs::write(&policy, POLICY)?;
    let gate = Gate::builder().policy_file(policy).keys(folder.path().join("keys")).build()?;

    // `refund` is declared in the policy, and `find_order` here.
    let tools = Toolset::for_agent(gate.agent("support/v1")?)
        .declare(Tool::new("find_order", BlastRadius::Isolated));

    let refund = |amount| json!({"order": "o-17", "amount": amount, "card": "4111111111111111"});
    let from_the_model = [
        ("find_order", json!({"order": "o-17"})),
        ("refund", refund(20)),
        ("refund", refund(2000)),
        ("refund", refund(2000)),
        ("refund", json!({"order": "o-17", "amount": "all of it"})),
    ];
    for (name, arguments) in &from_the_model {
        let error = match tools.call_blocking(name, arguments, || dispatch(name, arguments)) {
            Ok(result) => {
                println!("{name}: {result}");
                continue;
            }
            Err(error) => error,
        };
        // A real loop gives this text to the model, as the tool's result.
        println!("{name}: {error}");
        if let Some(&Error::Pending { request_id }) = error.downcast_ref() {
            println!("  an operator sees {}", gate.approvals().get(request_id)?.arguments);
            gate.approvals().approve(request_id, "dana@example.com", "checked the order")?;
            println!("  and approves it");
        }
    }
    Ok(())
}
