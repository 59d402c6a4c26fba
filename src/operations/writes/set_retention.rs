//! Changes how long an app keeps its sessions.

use serde::{Deserialize, Serialize};

use crate::{
    Result, Retention, SessionKey, Timestamp,
    operations::{
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Changes how long one app keeps the sessions that have no time to live of their own.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetRetention {
    /// The app.
    pub app: String,
    /// Its retention from now on.
    pub retention: Retention,
}

impl SetRetention {
    /// The request for this app.
    pub fn new(app: &str, retention: Retention) -> Self {
        Self { app: app.into(), retention }
    }
}

impl Write for SetRetention {
    type Reply = ();
    type Details = Retention;

    fn app(&self) -> Option<&str> {
        Some(&self.app)
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Retention>> {
        self.retention.ttl.check()?;
        Ok(Checked::adding_nothing(SessionKey::of_user(&self.app, ""), self.retention))
    }

    fn decide(&retention: &Retention, transaction: &mut Transaction<'_>) -> Result<Answer<()>> {
        let present = transaction.store_meta().retentions.get(transaction.key().app());
        // A program may set the same retention at each start. That must not restart the idle times.
        if retention != present.copied().unwrap_or_default().retention {
            transaction.record(vec![Step::SetRetention { retention }])?;
        }
        Ok(Answer::Ready(()))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<()> {
        Ok(())
    }
}
