//! What can be wrong with a graph.

use std::fmt;

/// Everything that [`compile`](crate::StateGraph::compile) found wrong.
#[derive(Clone, PartialEq, Eq)]
pub struct CompileError {
    pub(super) faults: Vec<Fault>,
}

impl CompileError {
    /// The faults; there is at least one.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the graph does not compile:")?;
        self.faults.iter().try_for_each(|fault| write!(f, "\n- {fault}"))
    }
}

// `unwrap` and `main` print this form.
impl fmt::Debug for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for CompileError {}

/// One thing wrong with a graph. Each holds the name of the node concerned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An edge or a setting names a node that was never added.
    #[error("there is no node `{0}`")]
    UnknownNode(String),
    /// Two nodes have one name.
    #[error("`{0}` is added twice")]
    DuplicateNode(String),
    /// The name is empty, reserved or holds a slash.
    #[error("`{0}` cannot name a node: a name is not empty, START or END, and has no `/`")]
    BadName(String),
    /// An edge leads to `START` or leaves `END`, or either is given a node's setting.
    #[error("`{0}` is misplaced: edges only leave START and only lead to END")]
    Misplaced(String),
    /// No edge leaves `START`, in the graph or a subgraph.
    #[error("no edge leaves `{0}`: call `set_entry_point`")]
    NoEntryPoint(String),
    /// No path leads to the node.
    #[error("no path leads to `{0}`")]
    Unreachable(String),
    /// No edge leaves the node.
    #[error("`{0}` is a dead end: add an edge from it, to END if the branch is over")]
    DeadEnd(String),
    /// A gate's verdict decides nothing.
    #[error("no edge reads the verdict of `{0}`: leave it by `trust_edge` or `trust_router`")]
    UnreadVerdict(String),
    /// `trust_edge`, `trust_router` or `require_gate` expects a gate here.
    #[error("`{0}` is not a gate, so it has no verdict to route on or require")]
    NotAGate(String),
    /// A `trust_router` lists one verdict twice.
    #[error("a router from `{0}` has two routes for one verdict")]
    DuplicateRoute(String),
    /// A gate or a limit has a setting that cannot work.
    #[error("`{name}` is set wrongly: {reason}")]
    BadSetting {
        /// The gate or the limit.
        name: String,
        /// What is wrong.
        reason: String,
    },
    /// What `require_gate` asks does not hold.
    #[error("`{node}` can run without a pass from `{gate}`: {}", path.join(" -> "))]
    GateBypassed {
        /// The node to protect.
        node: String,
        /// The gate that should protect it.
        gate: String,
        /// A way to the node that lacks the pass.
        path: Vec<String>,
    },
}
