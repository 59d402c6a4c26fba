//! A write that the engine makes for itself. No caller can send it, so it is not in the table.

use crate::{
    Result, SessionKey, Timestamp,
    operations::{
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Records one step that the engine has worked out, which is about the store as a whole.
pub(crate) struct OwnStep(pub Step<'static>);

impl Write for OwnStep {
    type Reply = ();
    type Details = Step<'static>;

    fn app(&self) -> Option<&str> {
        None
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Step<'static>>> {
        Ok(Checked::adding_nothing(SessionKey::empty(), self.0))
    }

    fn decide(step: &Step<'static>, transaction: &mut Transaction<'_>) -> Result<Answer<()>> {
        transaction.record(vec![step.clone()])?;
        Ok(Answer::Ready(()))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<()> {
        Ok(())
    }
}
