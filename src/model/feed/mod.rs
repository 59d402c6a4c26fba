//! The change feed: its changes, and the cursors that say where in it a reader is.

mod change;
mod cursor;

#[cfg(feature = "transport")]
pub(crate) use change::ChangeFields;
pub use change::{FeedAction, FeedChange, FeedPage};
pub use cursor::FeedCursor;
pub(crate) use cursor::{AppTag, Level, Progress, Rank, RunId, Topic};
