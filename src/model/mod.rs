//! The values that callers give and get, their errors and limits, and their forms as bytes and JSON.

pub mod adk;
pub(crate) mod codec;
mod entry;
mod error;
mod event;
pub(crate) mod feed;
mod hit;
pub(crate) mod json;
mod key;
pub mod limits;
mod numbers;
mod paging;
#[cfg(feature = "transport")]
pub(crate) mod schema;
pub(crate) mod serialize;
mod session;
mod shared_values;
mod sizes;
mod state;
mod timestamp;
mod version;

pub(crate) use codec::Malformed;
pub(crate) use entry::{Entry, EntryHeader, EntryKind, EntrySummary, Envelope, WriteMark};
pub use error::{Error, Result};
pub use event::Event;
pub use feed::{FeedAction, FeedChange, FeedCursor, FeedPage};
pub use hit::{Hit, Hits, Snippet};
pub use json::Json;
pub use key::SessionKey;
pub(crate) use key::{KeyRef, new_id};
pub(crate) use numbers::{
    IdHash, Incarnation, InvocationHash, KeyBits, Position, ReplicaOrder, RequestId, Sequence,
};
pub use paging::{Cursor, Limit, Page};
pub use session::{Point, Retention, Session, StoredPatch, Ttl};
pub(crate) use shared_values::{SharedValues, ValueParts};
pub use sizes::Sizes;
pub(crate) use state::{Change, write_object};
pub use state::{Scope, State};
pub use timestamp::Timestamp;
pub use version::Version;
