//! Recognizes a write whose request id has been seen before.

use std::time::Duration;

use super::Stamp;
use crate::{
    Error, Event, Result, Session, SessionKey, State, Timestamp, Version,
    storage::{history::FileSet, projection::Projections, stored::Receipt},
};

/// Allows for the time that a retry spends on its way here.
const TRANSIT: Duration = Duration::from_secs(1);

/// What the store remembers of a write that it has applied.
pub(crate) struct FirstAttempt<'a> {
    key: &'a SessionKey,
    receipt: Receipt,
    projections: &'a Projections,
}

/// The applied write that has this stamp's request id, if there is one.
pub(super) fn first_attempt<'a>(
    key: &'a SessionKey,
    now: Timestamp,
    stamp: Stamp,
    projections: &'a Projections,
    files: &FileSet,
) -> Result<Option<FirstAttempt<'a>>> {
    let receipt = stamp.request_id().map_or(Ok(None), |id| projections.receipt(id, files))?;
    let Some(receipt) = receipt else {
        return match stamp.first_sent_ago {
            Some(age) if may_be_forgotten(age, now, projections) => {
                Err(Error::OutcomeUnknown("the first attempt is too old to be remembered".into()))
            }
            Some(_) | None => Ok(None),
        };
    };
    match receipt.declined {
        None => Ok(Some(FirstAttempt { key, receipt, projections })),
        // An attempt was told that nothing was stored. Only a later one may still store something.
        Some(age) if stamp.first_sent_ago.is_some_and(|own_age| own_age >= age) => Ok(None),
        Some(_) => Err(Error::invalid("a later attempt at this write has been answered")),
    }
}

/// Whether a receipt that was made `age` ago could have been dropped since.
fn may_be_forgotten(age: Duration, now: Timestamp, projections: &Projections) -> bool {
    let (clock, window) = (projections.store_meta.receipt_clock, projections.sizes.retry_window);
    clock.may_have_forgotten(age.saturating_add(TRANSIT), now, window)
}

impl FirstAttempt<'_> {
    /// The version that the write left its session at.
    pub fn version(&self) -> Version {
        self.receipt.version
    }

    /// The session as it is now, without its events, but with the version that the write left it
    /// at. So a handle that has since gone stale stays stale.
    pub fn session(&self) -> Session {
        let present = self.projections.session_without_events(self.key);
        let session = present.unwrap_or_else(|| Session {
            updated: self.receipt.time,
            ..Session::new(self.key.clone(), State::new(), Vec::new())
        });
        Session { version: self.version(), ..session }
    }

    /// The number that the write asked to have remembered.
    pub fn reply_number(&self) -> u64 {
        self.receipt.reply_number
    }

    /// The event that the write popped, unless that has been dropped from memory.
    pub fn popped_event(&self) -> Option<Event> {
        self.projections.popped_event(self.receipt.request_id).cloned()
    }
}
