//! Agent graphs whose verdicts cannot be forged or bypassed, and whose resumed runs repeat no
//! governed effect.
//!
//! A node borrows the state and returns an update. A gate is a node that gives a [`Verdict`], which
//! lives beside the state, in the [`Context`]. Start with [`StateGraph`].
//!
//! ```
//! use shani::TrustScoreTracker;
//! use shani::graph::{END, State, StateGraph, Status, TrustGate, trust_edge};
//!
//! #[derive(State, Default)]
//! struct Ticket {
//!     #[state(append)]
//!     notes: Vec<&'static str>,
//! }
//!
//! async fn close(_: &Ticket) -> anyhow::Result<TicketUpdate> {
//!     Ok(TicketUpdate::default().notes(["closed"]))
//! }
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let tracker = TrustScoreTracker::default();
//! let app = StateGraph::new()
//!     .add_node("vet", TrustGate::new("triage/v1", &tracker).min_score(0.7))
//!     .add_node("close", close)
//!     .add_node("escalate", |_: &Ticket| TicketUpdate::default().notes(["escalated"]))
//!     .set_entry_point("vet")
//!     .add_conditional_edges("vet", trust_edge("close", "escalate"))
//!     .add_edge("close", END)
//!     .add_edge("escalate", END)
//!     .require_gate("close", "vet")
//!     .compile()?;
//!
//! let run = app.invoke(Ticket::default()).await?;
//! assert_eq!(run.status(), Status::Finished);
//! assert_eq!(run.state().notes, ["escalated"]);
//! # Ok(()) }
//! ```

pub use shani_graph::*;
pub use shani_macros::State;
