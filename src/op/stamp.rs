//! What travels with a request, whichever operation it is.

use std::time::Duration;

use crate::Timestamp;

/// Makes a write safe to retry, or ties it to a place in a replicated order. Reads ignore it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    /// A random number that every attempt at one write shares. The write is applied at most once.
    pub request_id: Option<u128>,
    /// On a retry, how long ago the first attempt was sent. If the store may have forgotten that
    /// attempt, the retry fails with [`Error::OutcomeUnknown`](crate::Error::OutcomeUnknown).
    pub first_sent_ago: Option<Duration>,
    /// Takes the place of the store's clock, so that replicas agree.
    pub now: Option<Timestamp>,
    /// The write's place in an outside order. It is stored with the write, and read back as
    /// [`Stats::order`](crate::Stats::order).
    pub order: Option<u64>,
}
