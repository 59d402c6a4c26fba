//! An event-sourced store for AI-agent sessions.
//!
//! A session is a list of events and the state that their deltas build. Each write goes to a
//! checksummed log and is synced before it is acknowledged, concurrent writes share one sync, and
//! background compaction keeps opening fast.
//!
//! ```
//! use sessiondb::{Event, SessionKey, Store};
//!
//! # #[tokio::main] async fn main() -> sessiondb::Result<()> {
//! let store = Store::in_memory()?; // or Store::open("./sessions")
//! let key = SessionKey::new("weather", "mei", "trip");
//! store.create(&key).await?;
//! store.append(&key, Event::user("Will it rain?").with_state("user:units", "°C")).await?;
//!
//! // Every call can block instead.
//! let session = store.get(&key).last(10).wait()?.expect("it was just created");
//! assert_eq!(session.events[0].text().as_deref(), Some("Will it rain?"));
//! assert_eq!(session.state.get("user:units"), Some(&"°C".into()));
//! # Ok(()) }
//! ```
//!
//! # Layers
//!
//! Each folder uses only those above it in this table. `./test` checks that, and `docs/design.md`
//! explains them.
//!
//! | Folder | Holds |
//! |---|---|
//! | `src/primitives` | locks, a signal and a cache |
//! | `src/model` | keys, events, state, sessions, errors and ADK's JSON |
//! | `src/files` | the disk, the log and the packs |
//! | `src/storage` | the projections, histories, snapshots, recovery, compaction and repair |
//! | `src/operations` | every request and reply, and the rules of each write |
//! | `src/engine` | the queue, group commit and background threads |
//! | `src/api` | `Store`, and the other modules that programs import |

mod api;
mod engine;
mod files;
mod model;
mod operations;
mod primitives;
mod storage;

#[cfg(feature = "testing")]
pub use api::testing;
#[cfg(feature = "transport")]
pub use api::transport;
pub use api::{Call, Feed, Follow, Store, Update, op};
pub use engine::{Durability, Options};
pub use files::disk;
pub use model::{
    Cursor, Error, Event, FeedAction, FeedChange, FeedCursor, FeedPage, Hit, Hits, Json, Page,
    Point, Result, Retention, Scope, Session, SessionKey, Snippet, State, StoredPatch, Timestamp,
    Ttl, Version, adk, limits,
};
pub use operations::upkeep::{ConsumerStats, Stats, Verified};
pub use storage::repair::{Repaired, repair, repair_on};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/durability.md")]
struct Docs;
