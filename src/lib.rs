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

pub mod adk;
mod cache;
mod clock;
mod codec;
mod command;
mod compaction;
pub mod disk;
mod engine;
mod error;
mod files;
mod history;
pub mod limits;
mod log;
mod model;
pub mod op;
mod pack;
mod projection;
mod repair;
mod signal;
mod snapshot;
mod store;
mod sync;

#[doc(hidden)]
pub use clock::SteadyClock;
pub use engine::{Driver, Durability, Options};
pub use error::{Error, Result};
pub use model::{Event, Json, Point, Scope, Session, SessionKey, State, Timestamp, Ttl, Version};
pub use op::{Cursor, Page, Stats, Verified};
pub use repair::{Repaired, repair, repair_on};
pub use store::{Call, Follow, Store, Update};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/durability.md")]
struct Docs;
