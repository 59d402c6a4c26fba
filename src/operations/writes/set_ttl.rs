//! Changes when a session expires.

use serde::{Deserialize, Serialize};

use crate::{
    Result, Session, SessionKey, Timestamp, Ttl,
    operations::{
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Changes how long a session may be idle, and restarts its idle time.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetTtl {
    /// The session.
    pub key: SessionKey,
    /// Its new time to live.
    pub ttl: Ttl,
}

impl SetTtl {
    /// The request for this session and time to live.
    pub fn new(key: SessionKey, ttl: Ttl) -> Self {
        Self { key, ttl }
    }
}

impl Write for SetTtl {
    type Reply = Session;
    type Details = Ttl;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Ttl>> {
        self.ttl.check()?;
        Ok(Checked::adding_nothing(self.key, self.ttl))
    }

    fn decide(&ttl: &Ttl, transaction: &mut Transaction<'_>) -> Result<Answer<Session>> {
        transaction.check_exists()?;
        transaction.record(vec![Step::SetTtl { ttl }])?;
        Ok(Answer::written_session())
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Session> {
        Ok(first.session())
    }
}
