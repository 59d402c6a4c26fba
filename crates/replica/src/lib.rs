//! Replicas of a store, on NATS JetStream.
//!
//! A cluster is several nodes that share one JetStream stream. The stream puts the commands of all
//! nodes in one order, and every node applies them in that order to a store of its own. The engine
//! is deterministic, so all the stores come out the same. This crate runs no consensus and elects
//! no leader, because JetStream does both.
//!
//! # The way of one write
//!
//! 1. The `Router` sees that the request is a write, and gives it to the `Submitter`.
//! 2. The `Submitter` adds a request id and the time, so that every node decides the write in the
//!    same way. It encodes the result, which is called a command, and puts it in the `Queue`.
//! 3. The `Publisher` takes the queued commands as one message, and lists their callers in `Waiters`
//!    under the message's id. It publishes the message until JetStream has stored it.
//! 4. On every node, the `Follower` reads the message from the stream, and the `Applier` hands its
//!    commands to the node's `LocalStore`.
//! 5. On the node that published it, the `Follower` finds the message's id in `Waiters`, and sends
//!    each caller the store's reply.
//!
//! A read first sends a *barrier*, which takes the same way but has no command. When the barrier
//! comes back, the node's store has every write that was acknowledged before the read began.
//!
//! # Invariants
//!
//! Debug builds assert these.
//!
//! - A node applies messages in the stream's order, and skips none.
//! - Each write that a node gives to its store has a higher `Order` than the one before. The store
//!   keeps the last one, so that no command is applied twice after a restart.
//! - A message that is too large for one part has only one command.
//! - A message yields at most one reply for each caller who waits for a command in it.
//! - A backup has every message that comes before the sequence in its name.
//! - A node has at most one store open, and has none open while it restores a backup.
//!
//! # Layers
//!
//! Each module uses only those in earlier rows.
//!
//! | Module | Job |
//! |---|---|
//! | `src/settings` | what the caller chooses, and how long a request may take |
//! | `src/error` | turns a failure of NATS into the store's error |
//! | `src/blocking` | runs slow work off the runtime's own threads |
//! | `src/tasks` | starts and stops the node's tasks |
//! | `src/ids` | a type for each kind of id and number |
//! | `src/clock` | the node's time |
//! | `src/message` | the bytes and headers of a message |
//! | `src/health` | what keeps the node from taking writes, if anything does |
//! | `src/progress` | how far the node has come in the stream |
//! | `src/directory` | the node's files |
//! | `src/local_store` | opens, closes and replaces the node's store |
//! | `src/stream` | the cluster's stream in JetStream |
//! | `src/backups` | the cluster's backups in JetStream |
//! | `src/cluster` | connects to NATS, and finds or founds the cluster |
//! | `src/waiters` | the callers who wait for this node's messages |
//! | `src/publisher` | queues commands, and publishes them as messages |
//! | `src/follower` | reads the stream, and applies it to the store |
//! | `src/submitter` | sends one command or barrier, and waits for it |
//! | `src/upkeep` | checks health, expires sessions, and trims the stream |
//! | `src/router` | picks the way for each request |
//! | `src/node` | joins the parts, and starts their tasks |

mod backups;
mod blocking;
mod clock;
mod cluster;
mod directory;
mod error;
mod follower;
mod health;
mod ids;
mod local_store;
mod message;
mod node;
mod progress;
mod publisher;
mod router;
mod settings;
mod stream;
mod submitter;
mod tasks;
mod upkeep;
mod waiters;

use std::path::Path;

pub use async_nats::ConnectOptions;
use sessiondb::{Result, Store};
pub use settings::{REQUEST_TIME, Settings};

use crate::{cluster::Cluster, directory::Directory, node::Node};

/// Starts a node in `dir`, on the current tokio runtime. `servers` are NATS URLs with commas between.
///
/// If the cluster does not exist it is created, with the content of any store that `dir` has.
pub async fn join(
    dir: &Path,
    servers: &str,
    nats: ConnectOptions,
    settings: Settings,
) -> Result<Store> {
    let directory = Directory::claim(dir, &settings)?;
    let cluster = Cluster::join(servers, nats, &settings, &directory).await?;
    Ok(Store::from_backend(Node::start(cluster, directory, settings)))
}
