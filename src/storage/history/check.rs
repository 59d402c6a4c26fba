//! Checks a session against its own history.

use hashbrown::HashSet;

use super::FileSet;
use crate::{Result, State, model::Position, storage::stored::StoredSession};

impl FileSet {
    /// Reads all of a session's entries, and says how the session contradicts them, if it does.
    pub fn find_contradiction(&self, stored: &StoredSession) -> Result<Option<String>> {
        let mut state = State::new();
        let mut event_ids = HashSet::new();
        let mut previous = Position::START;
        for found in self.entries(&stored.history, 0..stored.history.len()) {
            let found = found?;
            let position = found.summary.position;
            let entry = self.load(&found)?;
            let envelope = entry.envelope();
            envelope.apply_own(&mut state);
            if envelope.summary(position, entry.bytes().len(), found.summary.written)
                != found.summary
            {
                return Ok(Some(format!(
                    "the entry at position {position} contradicts its summary"
                )));
            }
            if position < envelope.kind.position_after(previous) {
                return Ok(Some(format!("position {position} is out of order")));
            }
            if envelope.kind.is_event() && !event_ids.insert(envelope.id.to_owned()) {
                return Ok(Some(format!("the event id {:?} is there twice", envelope.id)));
            }
            previous = position;
        }
        let meta = &stored.meta;
        if event_ids.len() as u64 != meta.event_count || previous > meta.head.position {
            return Ok(Some("its counts contradict its history".into()));
        }
        if !state.iter().eq(stored.state.iter()) {
            return Ok(Some("its state is not what its history builds".into()));
        }
        Ok(None)
    }
}
