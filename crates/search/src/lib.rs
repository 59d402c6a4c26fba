//! Full-text search of what was said, and of tool calls and results, in the sessions of any framework.
//!
//! `sessiondb_net::open` and the Python package have it already. For the engine alone, add it to the options:
//!
//! ```
//! use sessiondb::{Event, Options, SessionKey, disk::MemoryDisk};
//!
//! let store = sessiondb_search::with_search(Options::new()).open_on(MemoryDisk::default())?;
//! let key = SessionKey::new("weather", "mei", "trip");
//! store.create(&key).wait()?;
//! store.append(&key, Event::user("Will it rain in Zürich?")).wait()?;
//!
//! let page = store.search("zurich").user("mei").wait()?;
//! assert_eq!(page.hits[0].snippet.to_string(), "Will it rain in «Zürich»?");
//! # Ok::<(), sessiondb::Error>(())
//! ```
//!
//! The index is derived data. It reads the change feed into tantivy, and each search first reads the feed to
//! its end. So it can be lost, or lag behind, with no effect on any result.
//!
//! # Layers
//!
//! Each module uses only those in the rows above it.
//!
//! | Module | Job |
//! |---|---|
//! | `src/failure` | tells a fault of the index from one of the store |
//! | `src/parallel` | shares the loading of hits among threads |
//! | `src/letters` | which characters make words, and their forms without case and accents |
//! | `src/words` | splits text into words |
//! | `src/text` | the text of an entry of a conversation |
//! | `src/query` | reads what a person has typed |
//! | `src/snippet` | the text around a match |
//! | `src/saved` | the list of the index's files that a restart goes on from |
//! | `src/directory` | tantivy's files, which stay in memory until they are saved |
//! | `src/fields` | what the index has of each entry |
//! | `src/hits` | finds, ranks and loads the hits of a search |
//! | `src/writer` | keeps the index in step with the change feed |
//! | `src/index` | opens, builds, saves and purges the index when that is needed |

mod directory;
mod failure;
mod fields;
mod hits;
mod index;
mod letters;
mod parallel;
mod query;
mod saved;
mod snippet;
mod text;
mod words;
mod writer;

use sessiondb::Options;
pub use text::searched_text;

/// The same options, for a store that can be searched. One that never is pays nothing for that.
pub fn with_search(options: Options) -> Options {
    options.search_index(index::open)
}
