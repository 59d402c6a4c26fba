//! Tries a call again until it has an answer. Its request id keeps a write from applying twice.
//!
//! `tests/fixtures/retry-cases.json` has the cases, which the Go client shares.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sessiondb::{Error, Result, transport::Reply};

use super::{Attempt, Call, Failure, Route};

/// The pause between attempts doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// `first_attempt` is how the first attempt ended, if it has already been made in a batch.
pub(super) async fn retry(
    route: Arc<impl Route>,
    mut call: Call,
    mut first_attempt: Option<Attempt>,
) -> Result<Reply> {
    let mut pause = FIRST_PAUSE;
    let mut failing_since = None;
    // Set once an attempt at a write has been lost. From then on, the write may have been stored.
    let mut lost_write_reason: Option<String> = None;
    loop {
        let attempt = match first_attempt.take() {
            Some(attempt) => attempt,
            None => route.attempt(std::slice::from_ref(&call)).await.remove(0),
        };
        let failure = match attempt {
            Ok(reply) => return Ok(reply),
            Err(failure) => failure,
        };
        let error = match failure {
            // A reply that cannot be decoded says no more than a missing one.
            Failure::Lost(reason) | Failure::Answered(Error::OutcomeUnknown(reason)) => {
                if call.is_write() {
                    lost_write_reason = Some(reason.clone());
                    call.mark_as_retry();
                }
                Error::Unavailable(reason)
            }
            Failure::Answered(error) if is_store_decision(&error) => return Err(error),
            // These are final, but do not say what became of an earlier attempt that was lost.
            Failure::Blocked(error) | Failure::Answered(error) => {
                return Err(match lost_write_reason {
                    Some(_) => Error::OutcomeUnknown(error.to_string()),
                    None => error,
                });
            }
            Failure::Unreachable(error) | Failure::Busy(error) => error,
        };
        if failing_since.get_or_insert_with(Instant::now).elapsed() >= route.settings().patience {
            return Err(lost_write_reason.map_or(error, Error::OutcomeUnknown));
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Whether this error is the store's decision on a write. The store decides once for all the
/// attempts at a write, so such an error also shows that no lost attempt was stored.
fn is_store_decision(error: &Error) -> bool {
    use Error::{AlreadyExists, Conflict, EventIdReused, InvalidInput, NotFound};
    matches!(
        error,
        NotFound(_) | AlreadyExists(_) | Conflict { .. } | EventIdReused { .. } | InvalidInput(_)
    )
}
