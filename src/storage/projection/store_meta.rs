//! The few values that belong to the store as a whole.

use std::time::Duration;

use crate::{
    Timestamp,
    model::{
        Incarnation, ReplicaOrder,
        codec::{Decode, Encode},
    },
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(crate) struct StoreMeta {
    pub last_incarnation: Incarnation,
    pub default_ttl: Option<DefaultTtl>,
    /// How many records have removed something.
    pub removal_count: u64,
    /// When the first of the removals that no purge has followed was made.
    pub unpurged_since: Option<Timestamp>,
    /// The time of the last receipt that has been dropped.
    pub receipts_forgotten: Option<Timestamp>,
    /// The order of the last write that had one.
    pub order: ReplicaOrder,
}

/// The time to live of the sessions that have none of their own.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct DefaultTtl {
    pub idle: Duration,
    /// Time that a session was idle before this does not count.
    pub set_at: Timestamp,
}
