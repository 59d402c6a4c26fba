//! Keeps a session that was listed without its events from replacing the whole one.

use anyhow::{Result, ensure};
use sessiondb::{Event, Session, Timestamp};

use crate::format::count;

/// Refuses to put `saved` in place of `stored` if it has no events and may come from a list.
///
/// A list of sessions leaves their events out, and nothing in ADK's JSON marks a listed session. But
/// the update time tells: a session that really had no events when it was saved was last updated
/// before the first event that the store has.
pub fn check_keeps_history(saved: &Session, stored: &Session) -> Result<()> {
    if !saved.events.is_empty() {
        return Ok(());
    }
    let Some(first_event) = stored.events.iter().map(Event::timestamp).min() else { return Ok(()) };
    // Databases round update times to microseconds, and ADK Go's server cuts them to seconds.
    let updated = saved.updated.seconds();
    let rounding_seconds = if updated.fract() == 0.0 { 1.0 } else { 1e-6 };
    let has_time = saved.updated != Timestamp::default();
    ensure!(
        has_time && updated + rounding_seconds <= first_event.seconds(),
        "{} has no events, as if it came from a list of sessions, and storing it would drop the {} \
         that the store has. If you mean to, run `sessiondb delete` on it first",
        saved.key,
        count(stored.event_count(), "event"),
    );
    Ok(())
}
