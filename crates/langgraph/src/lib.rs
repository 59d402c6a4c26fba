//! How sessiondb stores LangGraph's threads. A saver in any language only serializes values, and
//! leaves the rest to this crate.
//!
//! A thread, with all of its subgraphs, is one session. The session's id is the thread's id, and its user
//! is the thread's owner. Each checkpoint is an event, and so is each task's batch of writes. Large values
//! are cut into pieces, which are events too, and are stored once. `docs/format.md` has the bytes.
//!
//! # Layers
//!
//! Each module uses only those in the rows above it.
//!
//! | Module | Job |
//! |---|---|
//! | `src/ids` | ids that are too long, and the time in a checkpoint's id |
//! | `src/pieces` | cuts values into pieces, and joins them again |
//! | `src/records` | checkpoints and writes, as events |
//! | `src/flags` | what a thread's session has in its state |
//! | `src/whole` | makes the session of a whole thread at once, for imports |
//! | `src/caller` | calls the store, blocking or not |
//! | `src/past` | [`get_at`], [`rewind`] and [`fork`] |
//! | `src/format1` | converts the threads that 0.1.0 stored |
//! | `src/cache` | what this process remembers of the threads that it has used |
//! | `src/thread` | finds a thread's session |
//! | `src/window` | reads the checkpoints of some stretch of time |
//! | `src/reads` | [`get`], [`list`] and [`delta_history`] |
//! | `src/writes` | [`put`] and [`put_writes`] |
//! | `src/upkeep` | [`delete`], [`copy`], [`remove`] and [`thread_ids`] |

mod cache;
mod caller;
mod flags;
mod format1;
mod ids;
mod past;
mod pieces;
mod reads;
mod records;
mod thread;
mod upkeep;
mod whole;
mod window;
mod writes;

pub use caller::Caller;
pub use flags::is_thread;
pub use format1::{OldThread, old_threads};
pub use ids::{fit_id, time_of};
pub use past::{fork, get_at, has_thread, rewind};
pub use pieces::{Pieces, ValueRef};
pub use reads::{
    ChannelHistory, Checkpoint, DeltaHistory, Found, Query, delta_history, get, list, load,
};
pub use records::{
    Record, Serialized, StoredChannel, StoredCheckpoint, Write, WriteBatch, pending_writes,
};
pub use thread::{App, Thread};
pub use upkeep::{copy, delete, remove, thread_ids};
pub use whole::{WholeThread, skip_msgpack_value};
pub use writes::{NewChannel, NewCheckpoint, PutOutcome, put, put_writes};

/// The app that threads belong to, unless their saver names another.
pub const DEFAULT_APP: &str = "langgraph";
/// The key of a run's config that names the thread's owner, unless the saver names another.
pub const DEFAULT_USER_KEY: &str = "user_id";
