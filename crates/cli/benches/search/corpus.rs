//! The store that is searched, and what is searched for.

use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use sessiondb::{Durability, Event, Options, SessionKey, State};
use sessiondb_workload::{conversation, prose};

const SESSION_EVENTS: usize = 50;
pub const EVENT_BYTES: usize = 1000;
/// So many sessions grow side by side.
const LIVE_SESSIONS: usize = 1000;
pub const APPS: [&str; 2] = ["shop", "other"];
pub const APP: &str = APPS[0];

/// Each user has ten sessions, and one user in ten belongs to another app.
pub fn key(session: usize) -> SessionKey {
    let user = session % 100 + session / 1000 * 100;
    SessionKey::new(
        APPS[usize::from(user % 10 == 9)],
        &format!("user{user}"),
        &format!("chat-{session}"),
    )
}

/// A word that only one session has.
pub fn order_number(session: usize) -> String {
    format!("ord{}", 1_000_000 + session * 37)
}

pub fn events(session: usize) -> Vec<Event> {
    let mut events = conversation(session as u64, SESSION_EVENTS - 1, EVENT_BYTES);
    let words = prose(&mut Rng::with_seed(session as u64), 80);
    let status = if session.is_multiple_of(200) { "open" } else { "closed" };
    let last = Event::user(&format!("{words}{}", order_number(session)));
    events.push(last.with_state_delta(&State::new().with("status", status)));
    events
}

pub fn fill(dir: &Path, session_count: usize) -> Result<()> {
    let store = Options::new().durability(Durability::Buffered).open(dir)?;
    for first in (0..session_count).step_by(LIVE_SESSIONS) {
        let live = first..session_count.min(first + LIVE_SESSIONS);
        let scripts: Vec<_> = live.map(|session| (key(session), events(session))).collect();
        for index in 0..SESSION_EVENTS {
            for (key, events) in &scripts {
                store.append(key, events[index].clone()).create_if_missing().wait()?;
            }
        }
    }
    Ok(store.close().wait()?)
}
