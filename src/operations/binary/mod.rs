//! The binary form of the values in requests and replies.
//!
//! Events and state travel as the store holds them, so nobody parses them or writes them as JSON on
//! the way. Values that have neither are small, and keep their JSON. `docs/format.md` has the bytes.

mod feed;
mod form;
mod values;

pub(super) use form::{Binary, Reader};
pub(super) use values::{write_events, write_sessions};
