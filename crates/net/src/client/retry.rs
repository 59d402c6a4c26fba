//! Tries a call again until it has an answer. Its request id keeps a write from applying twice.
//!
//! `tests/fixtures/retry-cases.json` has the cases, which the Go client shares.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use sessiondb::{Error, Result, transport::{Effect, Reply, Request, Stamp}};

use super::Route;
use crate::process::PerProcess;

const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// The top 32 bits of the request ids that this client and the Go client make up. They tell a server
/// that every attempt has the same bytes, which spares it from comparing them as JSON.
pub(crate) const SAME_BYTES_PREFIX: u32 = 0x5e55_10db;

/// A call, encoded once for all its attempts.
pub(crate) struct Outgoing {
    pub request: Request,
    pub body: Bytes,
    stamp: Stamp,
    /// When the stamp's age was taken.
    aged: Instant,
}

/// Counts on from a random number, since drawing one for each write takes a system call.
fn new_request_id() -> u128 {
    static IDS: LazyLock<PerProcess<(u128, AtomicU64)>> = LazyLock::new(PerProcess::default);
    let (first, count) = &*IDS.get(|| (uuid::Uuid::new_v4().as_u128(), AtomicU64::new(0)));
    let number = first.wrapping_add(count.fetch_add(1, Relaxed).into());
    u128::from(SAME_BYTES_PREFIX) << 96 | number & (u128::MAX >> 32)
}

impl Outgoing {
    pub fn new(request: Request, mut stamp: Stamp) -> Self {
        if request.access().effect == Effect::Write {
            stamp.request_id.get_or_insert_with(new_request_id);
        }
        let mut body = Vec::with_capacity(2048);
        request.write_json(&mut body);
        Self { request, body: body.into(), stamp, aged: Instant::now() }
    }

    /// Its stamp, for sending now.
    pub fn stamp(&self) -> Stamp {
        Stamp {
            first_sent_ago: self
                .stamp
                .first_sent_ago
                .map(|age| age.saturating_add(self.aged.elapsed())),
            ..self.stamp
        }
    }
}

#[derive(Clone)]
pub(crate) enum Attempt {
    Done(Result<Reply>),
    /// Something on the way to the store refused it, and will again.
    Blocked(Error),
    /// There was no connection.
    Unreachable(Error),
    /// The server was overloaded or closing, and stored nothing.
    Refused(Error),
    /// The request may have arrived, but no answer did.
    Lost(String),
}

impl From<Result<Reply>> for Attempt {
    fn from(result: Result<Reply>) -> Self {
        match result {
            Err(error @ Error::Unavailable(_)) => Self::Refused(error),
            Err(Error::Closed) => Self::Refused(Error::Unavailable("the server is closing".into())),
            // Another attempt can find out.
            Err(Error::OutcomeUnknown(reason)) => Self::Lost(reason),
            result => Self::Done(result),
        }
    }
}

impl Attempt {
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done(_))
    }
}

/// Whether the store gave this error on deciding a write, which it does once for all its attempts.
fn is_decision(error: &Error) -> bool {
    use Error::{AlreadyExists, Conflict, EventIdReused, InvalidInput, NotFound};
    matches!(
        error,
        NotFound(_) | AlreadyExists(_) | Conflict { .. } | EventIdReused { .. } | InvalidInput(_)
    )
}

/// `first` is how the first attempt went, if it has been made.
pub(super) async fn retry(
    route: Arc<impl Route>,
    mut call: Outgoing,
    mut first: Option<Attempt>,
) -> Result<Reply> {
    let is_write = call.request.access().effect == Effect::Write;
    let (mut pause, mut failing_since, mut lost) = (Duration::from_millis(1), None, None::<String>);
    loop {
        let attempt = match first.take() {
            Some(first) => first,
            None => route.attempt(std::slice::from_ref(&call)).await.remove(0),
        };
        let error = match attempt {
            // A reply that makes no sense is as good as none.
            Attempt::Lost(reason) | Attempt::Done(Err(Error::OutcomeUnknown(reason))) => {
                Error::Unavailable(lost.insert(reason).clone())
            }
            Attempt::Done(Ok(reply)) => return Ok(reply),
            Attempt::Done(Err(error)) if is_decision(&error) => return Err(error),
            // These say nothing of what became of an attempt that was lost.
            Attempt::Blocked(error) | Attempt::Done(Err(error)) => {
                let may_be_stored = is_write && lost.is_some();
                return Err(if may_be_stored {
                    Error::OutcomeUnknown(error.to_string())
                } else {
                    error
                });
            }
            Attempt::Unreachable(error) | Attempt::Refused(error) => error,
        };
        if failing_since.get_or_insert_with(Instant::now).elapsed() >= route.settings().patience {
            return Err(lost.filter(|_| is_write).map_or(error, Error::OutcomeUnknown));
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        if is_write && lost.is_some() {
            call.stamp.first_sent_ago.get_or_insert_default();
        }
    }
}
