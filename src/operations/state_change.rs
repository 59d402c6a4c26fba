//! Changes of state that no event makes.

use crate::{
    Error, Result, State, Timestamp,
    files::WhenFull,
    model::{Change, limits},
    storage::{history::PastState, projection::Step},
};

/// The most state that one rewind or fork can put back, since its record has to carry it.
const RESTORED_STATE_BYTES: usize = 512 << 20;

/// Keys to remove, and then keys to set, in any scope.
pub(crate) struct StateChange {
    set: State,
    remove: Vec<String>,
}

impl StateChange {
    pub fn new(set: State, remove: Vec<String>) -> Result<Self> {
        let change = Self { set, remove };
        limits::check_size("state", change.size_bytes())?;
        Ok(change)
    }

    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.remove.iter().map(|key| Change { key, value: None }).chain(self.set.changes())
    }

    pub fn size_bytes(&self) -> usize {
        self.changes().map(|change| change.size_bytes()).sum()
    }

    /// One that only removes keys is taken on a full disk too.
    pub fn when_full(&self) -> WhenFull {
        if self.set.is_empty() { WhenFull::Allow } else { WhenFull::Refuse }
    }

    /// The step that changes the `app:` and `user:` keys, if there are any.
    pub fn share_step(&self) -> Option<Step<'_>> {
        let changes: Vec<_> = self.changes().filter(|change| change.scope().is_shared()).collect();
        (!changes.is_empty()).then_some(Step::Share { changes })
    }
}

/// The step that cuts a session back to `past`, and gives it the update time `updated`.
pub(super) fn cut_step(past: &PastState, updated: Timestamp) -> Result<Step<'_>> {
    let changes = past.present_state.changes_to(&past.state);
    if changes.iter().map(Change::size_bytes).sum::<usize>() > RESTORED_STATE_BYTES {
        return Err(Error::invalid("one rewind or fork can put back at most 512 MiB of state"));
    }
    let PastState { entry_count, last_position, event_count, .. } = *past;
    Ok(Step::Cut { entry_count, last_position, event_count, updated, changes })
}
