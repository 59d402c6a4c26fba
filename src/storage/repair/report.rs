//! The result of a repair.

use serde::Serialize;

/// What [`repair`](crate::repair) saved, and what it could not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// The sessions in the new store.
    pub sessions: u64,
    /// The events in the new store.
    pub events: u64,
    /// Each loss: first the stretches of files, then the sessions that are known to lack something.
    pub losses: Vec<String>,
}
