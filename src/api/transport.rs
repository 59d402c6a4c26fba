//! For code that carries operations somewhere else: a server, its client, a replica, or a module
//! for another language. It needs the feature `transport`, and may change in any release.

use std::{borrow::Cow, sync::Arc};

pub use super::backup::BackupWriter;
use super::{Store, op::Append};
use crate::{Event, FeedChange, Result, Session};
pub use crate::{
    engine::{GroupWindow, REPLICA_FILE},
    files::{
        IndexFile, IndexFiles, NewIndexFile, SteadyClock,
        disk::{
            fork::{ParentOnly, fork_count},
            os::{Landmark, OpenDirectory, OutputDir, Owner, Ownership, check_directory},
        },
    },
    operations::{
        Access, Backend, Effect, OperationSchema, PART_BYTES, Part, Reply, ReplyInParts, Request,
        STAMP_BYTES, Stamp, UnreadPart,
        search::{OpenSearchIndex, SearchIndex},
        take_call,
        upkeep::{BackupPart, ReadBackup},
        write_call,
    },
};

/// As [`Json::to_python_text`](crate::Json::to_python_text), for any JSON that the store wrote.
pub fn python_text(json: &str) -> Cow<'_, str> {
    crate::model::json::unquote_non_finite(json)
}

/// Refuses an append that is past the limit on size, as the engine would, before it is sent anywhere.
pub fn check_append_size(append: &Append) -> Result<()> {
    append.check_size()
}

/// About how large the reply to a read of sessions, state, changes, hits or a backup is. It is 0 for any other.
pub fn reply_size_bytes(reply: &Reply) -> usize {
    let session_bytes = |session: &Session| {
        let event_bytes: usize = session.events.iter().map(Event::size_bytes).sum();
        size_of::<Session>() + session.key.size_bytes() + session.state.size_bytes() + event_bytes
    };
    match reply {
        Reply::Get(session) => session.iter().map(session_bytes).sum(),
        Reply::List(page) => page.sessions.iter().map(session_bytes).sum(),
        Reply::SharedState(state) => state.size_bytes(),
        Reply::Changes(page) => {
            let size_bytes =
                |change: &FeedChange| size_of::<FeedChange>() + change.action.size_bytes();
            page.changes.iter().map(size_bytes).sum()
        }
        Reply::Search(page) => page.hits.iter().map(|hit| hit.event.size_bytes()).sum(),
        Reply::ReadBackup(part) => part.bytes.len(),
        // The reply to a write must never be held back, since the write has been made.
        _ => 0,
    }
}

impl Store {
    /// A store whose operations something else serves.
    pub fn from_backend(backend: impl Backend) -> Self {
        Self::new(backend)
    }

    /// As [`Store::from_backend`], for one that is shared already.
    pub fn from_shared_backend(backend: Arc<dyn Backend>) -> Self {
        Self { backend }
    }

    /// What serves this store, for code that passes on [requests](Request) of any kind.
    pub fn backend(&self) -> Arc<dyn Backend> {
        self.backend.clone()
    }
}
