//! What travels with a request, whichever operation it is.

use std::time::Duration;

use crate::{
    Timestamp,
    model::{ReplicaOrder, RequestId},
};

/// Makes a write safe to retry, or gives it its turn among a cluster's writes. Reads ignore it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    /// A random number that every attempt at one write shares. The write is applied at most once.
    pub request_id: Option<u128>,
    /// On a retry, how long ago the first attempt was sent. If the store may have forgotten that
    /// attempt, the retry fails with [`Error::OutcomeUnknown`](crate::Error::OutcomeUnknown).
    pub first_sent_ago: Option<Duration>,
    /// The time to use in place of the store's clock, so that replicas agree.
    pub now: Option<Timestamp>,
    /// The write's number in the order that all replicas follow. It is stored with the write, and
    /// read back as [`Stats::order`](crate::Stats::order).
    pub order: Option<u64>,
}

impl Stamp {
    pub(crate) fn request_id(&self) -> Option<RequestId> {
        self.request_id.map(RequestId)
    }

    pub(crate) fn order(&self) -> Option<ReplicaOrder> {
        self.order.map(ReplicaOrder)
    }
}
