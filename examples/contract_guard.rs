//! A provider changes its API under an agent, in three ways. No gate and no network are needed.
//!
//! `cargo run --example contract_guard`

use shani::{Error, contract::Decision, contract_guard};

/// What the agent was built against.
const PINNED: &str = "
openapi: 3.0.3
info: {title: Orders, version: '1'}
paths:
  /orders/{id}:
    get:
      responses:
        '200':
          description: The order
          content:
            application/json:
              schema:
                type: object
                properties:
                  id: {type: string}
                  order_status: {type: string}
";

/// `served` is what the provider publishes now. A real agent would use a `LiveContract`.
#[contract_guard(PINNED, served, strict = strict)]
fn order_status(served: &str, strict: bool) -> Result<&'static str, Error> {
    println!("  (the body runs)");
    Ok("shipped")
}

fn main() -> Result<(), Error> {
    println!("1. `order_status` is renamed to `status`");
    let renamed = PINNED.replace("order_status", "status");
    let Err(Error::ContractBlocked(blocked)) = order_status(&renamed, false) else {
        panic!("a renamed field must stop the call");
    };
    let verdict = blocked.verdict();
    println!("{}", verdict.text());
    assert_eq!((verdict.decision, verdict.breaking_changes), (Decision::Block, 1));
    assert_eq!(verdict.patterns, ["FIELD_REMOVAL"]);

    println!("2. A field is added");
    let extended = format!("{PINNED}                  carrier: {{type: string}}\n");
    println!("  {}\n", order_status(&extended, false)?);

    println!("3. The operation is deprecated");
    let deprecated = PINNED.replace("    get:\n", "    get:\n      deprecated: true\n");
    println!("  by default: {}", order_status(&deprecated, false)?);
    let halted = order_status(&deprecated, true).expect_err("strict stops for a deprecation");
    println!("  under strict: {halted}");
    Ok(())
}
