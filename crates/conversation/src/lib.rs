//! Reads the sessions of ADK, LangGraph, the OpenAI Agents SDK and adk-rust as one kind of conversation: who said
//! what, tool calls and results, attachments, token use, errors and changes of state.
//!
//! ```
//! use sessiondb::Event;
//! use sessiondb_conversation::{Part, Reader};
//!
//! let entries = Reader::default().read(&[Event::user("Will it rain?")]);
//! assert_eq!(entries[0].author, "user");
//! assert_eq!(entries[0].parts, [Part::Text { text: "Will it rain?".into() }]);
//! ```
//!
//! # Layers
//!
//! Each module uses only those in the rows above it.
//!
//! | Module | Job |
//! |---|---|
//! | `src/json` | looks into JSON of any shape |
//! | `src/entry` | what a conversation is made of |
//! | `src/adk` | the events of ADK and adk-rust |
//! | `src/chat` | the messages of the OpenAI Agents SDK and of LangChain |
//! | `src/serialized` | the values that LangGraph's serializer writes |
//! | `src/thread` | the checkpoints of a LangGraph thread |
//! | `src/reader` | [`Reader`], which tells the frameworks apart |
//! | `src/blame` | the changes of one key |
//! | `src/feed` | [`FeedReader`], which reads the events of the change feed |

mod adk;
mod blame;
mod chat;
mod entry;
mod feed;
mod json;
mod reader;
mod serialized;
mod thread;

pub use blame::{KeyChange, blame};
pub use entry::{Action, Change, Entry, Part, Usage, Value};
pub use feed::{FeedReader, NewEntries, event_of, runs_of};
pub use reader::{Reader, with_patches};
