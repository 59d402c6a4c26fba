//! Changes the store's default time to live.

use serde::{Deserialize, Serialize};

use crate::{
    Result, SessionKey, Timestamp, Ttl,
    operations::{
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Changes the time to live of every session that has none of its own.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetDefaultTtl {
    /// The new default. Anything but a length of time means no expiry.
    pub ttl: Ttl,
}

impl SetDefaultTtl {
    /// The request for this time to live.
    pub fn new(ttl: Ttl) -> Self {
        Self { ttl }
    }
}

impl Write for SetDefaultTtl {
    type Reply = ();
    type Details = Ttl;

    fn app(&self) -> Option<&str> {
        None
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Ttl>> {
        self.ttl.check()?;
        Ok(Checked::adding_nothing(SessionKey::empty(), self.ttl))
    }

    fn decide(ttl: &Ttl, transaction: &mut Transaction<'_>) -> Result<Answer<()>> {
        // A program may set the same default at each start. That must not restart the idle times.
        if ttl.idle() != transaction.store_meta().default_ttl.map(|default| default.idle) {
            transaction.record(vec![Step::SetDefaultTtl { ttl: ttl.idle() }])?;
        }
        Ok(Answer::Ready(()))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<()> {
        Ok(())
    }
}
