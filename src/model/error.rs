//! The one error type.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::{IntoStaticStr, VariantNames};

use super::{Malformed, SessionKey, Version};

/// The result of any operation on a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, grouped by what the caller should do about it.
///
/// A write that fails has stored nothing, unless the error is [`Error::OutcomeUnknown`].
#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize, IntoStaticStr, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Error {
    /// The session, event or store does not exist.
    #[error("{0} does not exist")]
    NotFound(String),

    /// A session with this key exists.
    #[error("{0} already exists")]
    AlreadyExists(SessionKey),

    /// The session has changed since it was read. Read it again.
    #[error("{key} has changed: expected version {expected}, found {found}")]
    Conflict {
        /// The session.
        key: SessionKey,
        /// The version that the caller gave.
        expected: Version,
        /// The version in the store.
        found: Version,
    },

    /// The session holds another event with this id.
    #[error("{key} already has an event {id:?} with other content")]
    EventIdReused {
        /// The session.
        key: SessionKey,
        /// The id that both events have.
        id: String,
    },

    /// The input is malformed or past one of the [`limits`](crate::limits).
    #[error("{0}")]
    InvalidInput(String),

    /// Another opener holds the directory.
    #[error("{dir:?} is in use by {}", .pid.map_or("another process".into(), |pid| format!("process {pid}")))]
    Locked {
        /// The store's directory.
        dir: PathBuf,
        /// The holder's process id, if it has recorded one.
        pid: Option<u32>,
    },

    /// Stored data is damaged or missing.
    #[error("{file:?} is corrupt at offset {offset}: {reason}")]
    Corrupt {
        /// The damaged file.
        file: PathBuf,
        /// Where the damaged structure starts, in bytes.
        offset: u64,
        /// What was found there.
        reason: String,
    },

    /// A file was written in a format that this release does not know. Upgrade.
    #[error("{file:?} has format version {version}, which this release of sessiondb cannot read")]
    UnknownFormat {
        /// The file.
        file: PathBuf,
        /// The version that it states.
        version: u32,
    },

    /// The write may or may not have been stored. Reopen the store and look, or retry the append.
    #[error("the write may or may not have been stored: {0}")]
    OutcomeUnknown(String),

    /// The store cannot be reached or is overloaded, and nothing was stored. Try again later.
    #[error("{0}")]
    Unavailable(String),

    /// The server does not accept the caller's token for this.
    #[error("{0}")]
    Denied(String),

    /// The change feed cannot go on from this cursor without missing something. Drop what was built
    /// from the feed, and read it again from its beginning.
    #[error("the change feed has to be read again from its beginning: {0}")]
    StaleCursor(String),

    /// The disk failed.
    #[error("cannot {action} {file:?}: {cause}")]
    Io {
        /// What the store was doing.
        action: String,
        /// The file that it was doing it to.
        file: PathBuf,
        /// The operating system's error.
        #[serde(serialize_with = "to_text", deserialize_with = "from_text")]
        cause: Arc<io::Error>,
    },

    /// The store was closed, or has stopped after an internal fault. Open it again.
    #[error("the store is closed")]
    Closed,
}

impl Error {
    /// Every [kind](Error::kind) that this release has.
    pub const KINDS: &[&str] = Self::VARIANTS;

    /// The variant's name in snake_case, as other languages and the server report it.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::InvalidInput(message.into())
    }

    /// Makes an [`Error::Io`] of the failure of an `action`, such as "read", on a file.
    pub fn io(action: &'static str, file: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.into(), file: file.into(), cause: Arc::new(cause) }
    }

    /// Whether the disk, or the user's quota on it, had no room.
    pub(crate) fn is_lack_of_space(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }

    /// Whether stored data cannot be read. A write that has failed is never damage.
    pub(crate) fn is_damage(&self) -> bool {
        match self {
            Self::Io { action, cause, .. } => {
                action == "read" && cause.raw_os_error() == Some(libc::EIO)
            }
            _ => matches!(self, Self::Corrupt { .. }),
        }
    }

    pub(crate) fn no_store(dir: &Path) -> Self {
        Self::NotFound(format!("a store in {dir:?}"))
    }

    pub(crate) fn no_session(key: &SessionKey) -> Self {
        Self::NotFound(key.to_string())
    }
}

fn to_text<S: Serializer>(cause: &Arc<io::Error>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(cause)
}

fn from_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<io::Error>, D::Error> {
    Ok(Arc::new(io::Error::other(String::deserialize(deserializer)?)))
}

impl Malformed {
    /// The error for finding these bytes at `offset` in `file`.
    pub fn at(self, file: &Path, offset: u64) -> Error {
        Error::Corrupt { file: file.into(), offset, reason: self.0.into() }
    }
}
