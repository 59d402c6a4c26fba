//! Refuses the guests that run sessiondb 0.1.0.
//!
//! A guest has to take over when the holder exits, and 0.1.0 cannot open a store of format 2. So it
//! is told to upgrade at its first call, and not at some later moment when the holder goes away.

use hyper::{HeaderMap, header};
use sessiondb::Error;

use crate::wire;

/// A 0.1.0 guest does not say which release it is, but it sends no headers other than these. Newer
/// guests add `Content-Type`, and other clients, such as Go's and curl, add `User-Agent`.
const OLD_GUEST_HEADERS: [&str; 4] =
    ["host", "content-length", wire::REQUEST_ID_HEADER, wire::RETRY_AGE_HEADER];

/// Whether a request that came on a directory's socket is from a 0.1.0 guest.
pub(super) fn is_sender_of(headers: &HeaderMap) -> bool {
    headers.get(header::HOST).is_some_and(|host| host == "localhost")
        && headers.keys().all(|name| OLD_GUEST_HEADERS.contains(&name.as_str()))
}

/// 0.1.0 does not retry after `Denied`. And unlike `UnknownFormat`, that kind does not make it
/// conclude that a write was not stored, if an earlier holder died before it could answer.
pub(super) fn refusal() -> Error {
    Error::Denied(format!(
        "a newer sessiondb holds this directory, and its store has format {}, which sessiondb 0.1.0 \
        cannot use. Upgrade sessiondb in this program",
        wire::STORE_FORMAT
    ))
}
