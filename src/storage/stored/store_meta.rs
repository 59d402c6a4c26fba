//! The few values that belong to the store as a whole.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{Consumer, ConsumerName, IndexedKeys, ReceiptClock, Runs};
use crate::{
    Retention, Timestamp, Ttl,
    model::{
        Incarnation, ReplicaOrder, Sequence,
        codec::{Decode, Encode},
    },
};

#[derive(Debug, Clone, Default, PartialEq, Encode, Decode)]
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
    /// By app.
    pub retentions: Arc<BTreeMap<String, AppRetention>>,
    pub indexed_keys: IndexedKeys,
    pub runs: Runs,
    pub consumers: Arc<BTreeMap<ConsumerName, Consumer>>,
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(crate) struct AppRetention {
    pub retention: Retention,
    /// An unshifted time.
    pub set_at: Timestamp,
}

/// What an app's retention and the store's default come to together. All its times are unshifted.
#[derive(Clone, Copy)]
pub(crate) struct ExpiryRule {
    idle: Duration,
    set_at: Timestamp,
    pub retention: Retention,
}

impl ExpiryRule {
    /// When a session with no time to live of its own expires. See [`SessionHead`](super::SessionHead).
    pub fn session_deadline(&self, touched: Timestamp, put_update: Option<Timestamp>) -> Timestamp {
        match self.retention.from_update {
            true => put_update.unwrap_or(touched) + self.idle,
            false => touched.max(self.set_at) + self.idle,
        }
    }

    /// When the keys of a user with no sessions expire, if they do.
    pub fn user_deadline(&self, touched: Timestamp) -> Option<Timestamp> {
        self.retention.user_keys.then(|| touched.max(self.set_at) + self.idle)
    }
}

impl StoreMeta {
    /// `None` if only those of the app's sessions expire that have a time to live of their own.
    pub fn expiry_rule(&self, app: &str) -> Option<ExpiryRule> {
        let AppRetention { retention, set_at } =
            self.retentions.get(app).copied().unwrap_or_default();
        let (idle, set_at) = match retention.ttl {
            Ttl::Never => return None,
            Ttl::Idle(idle) => (idle, set_at),
            Ttl::Default => {
                self.default_ttl.map(|default| (default.idle, default.set_at.max(set_at)))?
            }
        };
        Some(ExpiryRule { idle, set_at, retention })
    }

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
