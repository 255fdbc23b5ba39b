//! The handle through which trust scores are read and changed.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use jiff::Timestamp;

use crate::trust::{HistoryEntry, Scores, Standing, TrustError, TrustEvent, TrustModel};

/// Agents' trust scores, from 0 to 1. Clones share them.
///
/// `default()` keeps them in memory. Only what is recorded here moves a score: calls earn no trust
/// by themselves.
///
/// ```
/// # use shani_core::tracker::TrustScoreTracker;
/// let tracker = TrustScoreTracker::default();
/// assert_eq!(tracker.record_success("triage/v1")?, 0.51);
/// assert_eq!(tracker.record_failure("triage/v1", 0.2)?, 0.31);
/// assert!(tracker.set_score("triage/v1", f64::NAN).is_err());
/// assert_eq!(tracker.score("triage/v1")?, 0.31);
/// # Ok::<(), shani_core::trust::TrustError>(())
/// ```
#[derive(Clone, Default)]
pub struct TrustScoreTracker(Arc<Mutex<Scores>>);

impl TrustScoreTracker {
    /// A tracker in memory, with other settings than the default ones.
    pub fn new(model: TrustModel) -> Result<Self, TrustError> {
        let tracker = Self::default();
        tracker.configure(model).map(|()| tracker)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Scores, Timestamp) -> T) -> Result<T, TrustError> {
        Ok(work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), Timestamp::now()))
    }

    /// Changes the settings from now on.
    pub fn configure(&self, model: TrustModel) -> Result<(), TrustError> {
        model.check()?;
        self.with(|scores, now| scores.configure(model, now))
    }

    /// Records any event, and gives the agent's score afterwards.
    pub fn record(&self, event: TrustEvent) -> Result<f64, TrustError> {
        event.check()?;
        self.with(|scores, now| {
            scores.apply(&event, now);
            scores.score(&event.agent, now)
        })
    }

    /// Replaces the agent's score.
    pub fn set_score(&self, agent: &str, score: f64) -> Result<f64, TrustError> {
        self.record(TrustEvent::set(agent, score))
    }

    /// Adds 0.01, and gives the new score.
    pub fn record_success(&self, agent: &str) -> Result<f64, TrustError> {
        self.record(TrustEvent::success(agent))
    }

    /// Subtracts `severity`, and gives the new score.
    pub fn record_failure(&self, agent: &str, severity: f64) -> Result<f64, TrustError> {
        self.record(TrustEvent::failure(agent, severity))
    }

    /// The agent's score now. Reading never changes it.
    pub fn score(&self, agent: &str) -> Result<f64, TrustError> {
        self.with(|scores, now| scores.score(agent, now))
    }

    /// The last 100 changes to the agent's score, oldest first.
    pub fn history(&self, agent: &str) -> Result<Vec<HistoryEntry>, TrustError> {
        self.standing(agent).map(|standing| standing.history)
    }

    /// The agent's score with its dimensions, ties and history.
    pub fn standing(&self, agent: &str) -> Result<Standing, TrustError> {
        self.with(|scores, now| scores.standing(agent, now))
    }

    /// The standing of each agent whose score has ever changed, by name.
    pub fn standings(&self) -> Result<Vec<Standing>, TrustError> {
        self.with(|scores, now| scores.agents().map(|agent| scores.standing(agent, now)).collect())
    }
}

impl fmt::Debug for TrustScoreTracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrustScoreTracker").finish_non_exhaustive()
    }
}
