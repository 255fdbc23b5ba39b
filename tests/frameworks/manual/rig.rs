use rig_agent::agent::{Agent, AgentBuilder};
use rig_core::{rig_tool, tool::ToolExecutionError};
use shani::{Toolset, governed, rig::Hook};

/// Sends money.
#[rig_tool]
async fn transfer(amount: u32) -> Result<String, ToolExecutionError> {
    Ok(format!("transferred {amount}"))
}

fn with_the_hook(builder: AgentBuilder, agent: shani::Agent) -> Agent {
    builder.tool(Transfer).add_hook(Hook::new(Toolset::for_agent(agent))).build()
}

// Or govern one tool, with no hook.
/// Refunds an order.
#[rig_tool]
#[governed(blast_radius = "significant", on_refusal = shani::rig::refusal)]
async fn refund(amount: u32) -> Result<String, ToolExecutionError> {
    Ok(format!("refunded {amount}"))
}
