//! The few values that belong to the store as a whole.

use std::time::Duration;

use super::ReceiptClock;
use crate::{
    Timestamp,
    model::{
        Incarnation, ReplicaOrder, Sequence,
        codec::{Decode, Encode},
    },
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(crate) struct StoreMeta {
    pub last_incarnation: Incarnation,
    /// The number of the last write that changed something.
    pub last_sequence: Sequence,
    pub totals: Totals,
    pub default_ttl: Option<DefaultTtl>,
    /// The sum of the steps that the store's clock has made.
    pub clock_shift_seconds: f64,
    /// How many records have removed something.
    pub removal_count: u64,
    /// When the first of the removals that no purge has followed was made.
    pub unpurged_since: Option<Timestamp>,
    pub receipt_clock: ReceiptClock,
    /// The order of the last write that had one.
    pub order: ReplicaOrder,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Totals {
    pub apps: u64,
    pub sessions: u64,
    pub events: u64,
}

/// The time to live of the sessions that have none of their own.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct DefaultTtl {
    pub idle: Duration,
    /// Time that a session was idle before this does not count. It is an unshifted time.
    pub set_at: Timestamp,
}

impl DefaultTtl {
    /// When a session that was last `touched` then expires. Both times are unshifted.
    pub fn deadline(&self, touched: Timestamp) -> Timestamp {
        touched.max(self.set_at) + self.idle
    }
}

impl StoreMeta {
    /// What the store's clock would show if it had never made a step. Idle times count on that clock,
    /// so that a step changes no session.
    pub fn unshifted(&self, time: Timestamp) -> Timestamp {
        time.shifted(-self.clock_shift_seconds)
    }

    /// The reverse of [`StoreMeta::unshifted`].
    pub fn shifted(&self, unshifted: Timestamp) -> Timestamp {
        unshifted.shifted(self.clock_shift_seconds)
    }
}
