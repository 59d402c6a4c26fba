//! Serves a store over HTTP: in JSON for anybody, and in binary form for its own clients.

// A request passes through these files, in this order:
//
// 1. `listener` accepts its connection, `admission` checks that there is room for it, and
//    `connections` speaks TLS and HTTP on it.
// 2. `routes` picks the handler for its path. Each operation has a path, which leads to `operation`.
//    Binary calls lead to `exchange`, from a POST or from a `link`.
// 3. `auth` finds the caller's token. On a directory's socket, `old_guest` refuses 0.1.0 guests.
// 4. `body` reads the body, within the `limits`.
// 5. `decode` parses it, and `idempotency` turns a write's key into its request id.
// 6. `execute` checks what the token allows, and calls the store.
// 7. `reply` encodes the reply in its `reply_form`, or `response` the error.
//
// `start` puts these parts together.

mod admission;
mod auth;
mod body;
mod changes;
mod connections;
mod decode;
mod exchange;
mod execute;
mod follow;
mod guest_limit;
mod idempotency;
mod json_digest;
mod limits;
mod link;
mod listener;
mod metrics;
mod old_guest;
mod openapi;
mod operation;
mod reply;
mod reply_form;
mod response;
mod routes;
mod start;

pub use auth::Token;
pub use limits::Limits;
pub(crate) use listener::GuestListener;
pub use start::Server;
pub(crate) use start::serve_guests;
