//! The values that callers give and get: keys, timestamps, state, events and sessions.

mod entry;
mod event;
pub(crate) mod json;
mod key;
pub(crate) mod serialize;
mod session;
mod state;
mod timestamp;

pub(crate) use entry::{Change, Entry, Envelope, Kind, Row, id_hash, invocation_hash, key_bits};
pub use event::Event;
pub use json::Json;
pub(crate) use key::KeyRef;
pub use key::SessionKey;
pub use session::{Point, Session, Ttl, Version};
pub(crate) use state::write_object;
pub use state::{Scope, State};
pub use timestamp::Timestamp;

/// A new random id, for a session or an event.
pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
