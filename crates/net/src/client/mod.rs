//! The client of a server, or of several that hold the same data.
//!
//! A request passes through these files, in this order:
//!
//! 1. `remote` receives it from the `Store`. (A guest of a shared directory starts at step 2.)
//! 2. `call` encodes it, and gives a write its request id.
//! 3. `dispatch` puts a small append in the `queue` for the next batch, and gives any other call a
//!    task of its own.
//! 4. `retry` makes attempts until one has an answer. It asks a `route` for each attempt, and the
//!    route picks the server.
//! 5. `send` makes one attempt, and `answer` decodes the frames that come back.
//! 6. `pool` carries it to the server's `endpoint`: on the `link` that all calls share, or else in an
//!    HTTP request.
//!
//! `attempt` lists the ways in which an attempt can end. The request goes on in `server/mod.rs`.

mod answer;
mod attempt;
mod call;
mod dispatch;
mod endpoint;
mod link;
mod pool;
mod queue;
mod remote;
mod retry;
mod route;
mod send;

pub(crate) use attempt::{Attempt, Failure, is_answered};
pub(crate) use call::Call;
pub(crate) use dispatch::dispatch;
pub(crate) use endpoint::Endpoint;
pub use endpoint::is_url;
pub(crate) use pool::ConnectionPool;
pub(crate) use queue::BatchQueue;
pub(crate) use remote::RemoteBackend;
pub(crate) use route::Route;
pub(crate) use send::send;
