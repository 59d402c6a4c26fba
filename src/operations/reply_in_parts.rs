//! Replies that are read a part at a time, so that a slow reader of a long one holds little memory.

#![cfg_attr(
    not(feature = "transport"),
    expect(dead_code, reason = "only a server needs all of it")
)]

use super::Reply;
use crate::{Event, Result, Session};

/// The events or sessions of one part are about this large, unless one of them is larger.
pub const PART_BYTES: usize = 256 << 10;

/// A reply whose events or sessions may be still to come. All of it shows the store at one moment,
/// however late its parts are read.
pub struct ReplyInParts {
    /// The whole reply if there are no `parts`. Otherwise, a session that lacks its events, or a page
    /// that lacks its sessions.
    pub start: Reply,
    /// What `start` lacks, in order.
    pub parts: Vec<UnreadPart>,
}

/// A part that takes next to no memory until it is read.
pub struct UnreadPart {
    /// About how much memory it will take.
    pub size_bytes: usize,
    /// Awaiting this reads it.
    pub read: std::pin::Pin<Box<dyn Future<Output = Result<Part>> + Send>>,
}

/// Some of a long reply.
#[derive(Debug)]
pub enum Part {
    /// The next events of a session.
    Events(Vec<Event>),
    /// The next sessions of a page.
    Sessions(Vec<Session>),
}

impl From<Reply> for ReplyInParts {
    fn from(whole: Reply) -> Self {
        Self { start: whole, parts: Vec::new() }
    }
}

impl Part {
    /// Appends the JSON of its events or sessions, with commas between them. `case` is how ADK's
    /// fields in events are spelled.
    #[cfg(feature = "transport")]
    pub fn write_json(&self, case: crate::adk::Case, out: &mut Vec<u8>) {
        use crate::model::{adk::write_events, json::write_value};
        match self {
            Self::Events(events) => write_events(events, case, out),
            Self::Sessions(sessions) => {
                for (index, session) in sessions.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    write_value(session, out);
                }
            }
        }
    }
}
