//! sessiondb for many processes and many hosts.
//!
//! [`open`] takes a directory or a URL, and gives the same [`Store`](sessiondb::Store) as the
//! embedded engine does.
//!
//! ```
//! # let dir = tempfile::tempdir().unwrap();
//! // Any number of processes can do this at once.
//! let store = sessiondb_net::open(dir.path())?;
//! assert!(store.apps().wait()?.is_empty());
//! # Ok::<(), sessiondb::Error>(())
//! ```
//!
//! # Layers
//!
//! Each module uses only those in the rows above it.
//!
//! | Module | Job |
//! |---|---|
//! | `src/per_process` | values that a forked child makes again |
//! | `src/tasks` | the threads that do the networking |
//! | `src/wire` | the headers, batches and errors that the client and the server agree on |
//! | `src/frames` | the frames that carry calls and replies in binary form |
//! | `src/tls` | certificates and keys |
//! | `src/settings` | the settings of an open store |
//! | `src/directory` | the paths of a shared directory, and the check that it has not been replaced |
//! | `src/client` | sends a request to a server, in a batch if it can, and retries it |
//! | `src/server` | serves a store over HTTP, in JSON and in binary form |
//! | `src/shared` | lets processes share a directory: the holder is a server, and its guests are clients |
//! | `src/connect` | [`open`] and [`Connect`] |

mod client;
mod connect;
mod directory;
mod frames;
mod per_process;
pub mod server;
mod settings;
mod shared;
mod tasks;
mod tls;
mod wire;

pub use client::is_url;
pub use connect::{Connect, open};
pub use tasks::runtime;
