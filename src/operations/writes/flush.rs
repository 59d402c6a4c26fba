//! Syncs the log. It changes no session, but takes its turn among the writes.

use serde::{Deserialize, Serialize};

use crate::{
    Result, SessionKey, Timestamp,
    operations::{
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
};

/// Waits until every write that has been acknowledged is durable.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Flush {}

impl Write for Flush {
    type Reply = ();
    type Details = ();

    fn app(&self) -> Option<&str> {
        None
    }

    fn check(self, _now: Timestamp) -> Result<Checked<()>> {
        Ok(Checked::adding_nothing(SessionKey::empty(), ()))
    }

    fn decide((): &(), transaction: &mut Transaction<'_>) -> Result<Answer<()>> {
        transaction.sync()?;
        // This is how a replica stores how far it has got, when the writes before stored nothing.
        if transaction.is_ordered() {
            transaction.record(Vec::new())?;
        }
        Ok(Answer::Ready(()))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<()> {
        Ok(())
    }
}
