//! How a run can fail.

use std::{any::Any, error::Error, fmt, time::Duration};

use shani_core::runs::RunsError;

use crate::{BoxError, Context};

/// A run that ended in an error, with the state as it then stood.
///
/// A durable run that failed can be resumed, which tries the failed step again.
pub struct RunError<S>(pub(crate) Box<Failed<S>>);

pub(crate) struct Failed<S> {
    pub failure: Failure,
    pub reached: Option<(S, Context)>,
}

pub(crate) struct Failure {
    pub node: Option<String>,
    pub cause: Cause,
}

/// What ended a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The node returned this error.
    #[error(transparent)]
    Error(BoxError),
    /// The node, one of its routers or a reducer panicked with this message.
    #[error("it panicked: {0}")]
    Panic(String),
    /// The node ran past its timeout.
    #[error("it timed out after {0:?}")]
    Timeout(Duration),
    /// The run needs more steps than its limit.
    #[error("the run has reached its limit of {0} steps; end the cycle, or raise `step_limit`")]
    StepLimit(u64),
    /// Two nodes of one step replaced the same field.
    #[error(
        "it and `{other}` both replace `{field}` in one step; append to it or give it a reducer"
    )]
    Conflict {
        /// The field.
        field: &'static str,
        /// The other node.
        other: String,
    },
    /// A router chose a name that it had not declared.
    #[error("its router chose `{}`, which is not among its targets", .0.escape_debug())]
    UndeclaredTarget(String),
    /// The stored run has come to a node that this graph lacks.
    #[error("the run needs the node `{0}`, which this graph lacks; resume it with one that has it")]
    MissingNode(String),
    /// The state or an update does not survive a trip through JSON, or no longer fits its type.
    #[error(
        "the state cannot be stored and read back (NaN is one cause, a changed type another): {0}"
    )]
    Encoding(serde_json::Error),
    /// The store refused: see the inner error.
    #[error(transparent)]
    Store(#[from] RunsError),
}

impl Cause {
    /// A name for traces.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Error(_) => "error",
            Self::Panic(_) => "panic",
            Self::Timeout(_) => "timeout",
            Self::StepLimit(_) => "step_limit",
            Self::Conflict { .. } => "conflict",
            Self::UndeclaredTarget(_) => "undeclared_target",
            Self::MissingNode(_) => "missing_node",
            Self::Encoding(_) => "encoding",
            Self::Store(_) => "store",
        }
    }

    pub(crate) fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Self::Panic(text.unwrap_or("(not with text)").to_owned())
    }
}

impl Failure {
    #[cold]
    pub fn at(node: &str, cause: Cause) -> Self {
        Self { node: Some(node.to_owned()), cause }
    }
}

impl<C: Into<Cause>> From<C> for Failure {
    fn from(cause: C) -> Self {
        Self { node: None, cause: cause.into() }
    }
}

impl<S> RunError<S> {
    /// A failure before there was any state to show.
    pub(crate) fn early(failure: impl Into<Failure>) -> Self {
        Self(Box::new(Failed { failure: failure.into(), reached: None }))
    }

    /// The node at which the run failed, unless the fault lay with the store.
    pub fn node(&self) -> Option<&str> {
        self.0.failure.node.as_deref()
    }

    /// What went wrong.
    pub fn cause(&self) -> &Cause {
        &self.0.failure.cause
    }

    /// The state, with the update of every node that had finished. There is none only if a
    /// durable run could not be loaded.
    pub fn state(&self) -> Option<&S> {
        self.0.reached.as_ref().map(|(state, _)| state)
    }

    /// Takes the [`state`](Self::state).
    pub fn into_state(self) -> Option<S> {
        self.0.reached.map(|(state, _)| state)
    }

    /// What governance had decided by then.
    pub fn context(&self) -> Option<&Context> {
        self.0.reached.as_ref().map(|(_, cx)| cx)
    }
}

impl<S> fmt::Display for RunError<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(node) = self.node() {
            write!(f, "the run failed at `{node}`: ")?;
        }
        self.cause().fmt(f)
    }
}

// The state may hold secrets, and need not be printable.
impl<S> fmt::Debug for RunError<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("RunError");
        f.field("node", &self.node()).field("cause", self.cause()).finish_non_exhaustive()
    }
}

impl<S> Error for RunError<S> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause().source()
    }
}
