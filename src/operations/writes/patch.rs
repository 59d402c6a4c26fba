//! Changes the state that a session sees, with no event.

use serde::{Deserialize, Serialize};

use crate::{
    Result, Session, SessionKey, State, Timestamp,
    model::EntryKind,
    operations::{
        NewEntry, new_entry,
        retry::FirstAttempt,
        state_change::StateChange,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Sets and removes keys in any scope, with no event and no change of version.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Patch {
    /// The session.
    pub key: SessionKey,
    /// The keys to set, in any scope.
    #[serde(default)]
    pub set: State,
    /// The keys to remove first, in any scope.
    #[serde(default)]
    pub remove: Vec<String>,
}

impl Patch {
    /// A patch that has no keys yet.
    pub fn new(key: SessionKey) -> Self {
        Self { key, set: State::new(), remove: Vec::new() }
    }
}

pub(crate) struct Details {
    /// The change in the session's own scope.
    entries: Vec<NewEntry>,
    change: StateChange,
}

impl Write for Patch {
    type Reply = Session;
    type Details = Details;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    fn check(self, now: Timestamp) -> Result<Checked<Details>> {
        let change = StateChange::new(self.set, self.remove)?;
        let entries = NewEntry::of_state(EntryKind::Patch, now, change.changes())?;
        Ok(Checked {
            key: self.key,
            when_full: change.when_full(),
            size_bytes: change.size_bytes() + new_entry::total_bytes(&entries),
            details: Details { entries, change },
        })
    }

    fn decide(patch: &Details, transaction: &mut Transaction<'_>) -> Result<Answer<Session>> {
        transaction.check_exists()?;
        // Even with no entries, the push restarts the session's idle time.
        let mut steps = vec![Step::Push { entries: new_entry::recorded(&patch.entries) }];
        steps.extend(patch.change.share_step());
        transaction.record(steps)?;
        Ok(Answer::written_session())
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Session> {
        Ok(first.session())
    }
}
