//! What every write has to define. The files in `writes/` each implement this once.

use super::{retry::FirstAttempt, transaction::Transaction};
use crate::{Result, Session, SessionKey, Timestamp, files::WhenFull};

/// A request that changes the store through the log.
pub(crate) trait Write: Sized {
    /// What the caller gets back.
    type Reply: 'static;
    /// What [`Write::check`] hands to [`Write::decide`]. For most writes it is the request itself.
    type Details: Send + 'static;

    /// The app that a token must be allowed to write to, or `None` for the whole store.
    fn app(&self) -> Option<&str>;

    /// Refuses bad input, and does all the work that needs nothing from the store. It runs on the
    /// caller's thread, so it holds up no other write.
    fn check(self, now: Timestamp) -> Result<Checked<Self::Details>>;

    /// Looks at the store, and then either refuses, or records its steps and answers. It runs on
    /// the committer, one write at a time, and must give the same result on every replica.
    fn decide(
        details: &Self::Details,
        transaction: &mut Transaction<'_>,
    ) -> Result<Answer<Self::Reply>>;

    /// The reply for a retry, when the first attempt has recorded its steps. It should be the reply
    /// that the first attempt got. A write that recorded nothing is decided anew instead.
    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Self::Reply>;
}

/// A write that has passed its checks.
pub(crate) struct Checked<T> {
    /// The session that it changes. For a write to a user or the store, the other parts are empty.
    pub key: SessionKey,
    /// A write that adds data is refused when the disk is full, and waits when the log is at its bound.
    pub when_full: WhenFull,
    /// The size of the events and state in `details`, which counts against the queue's limit.
    pub size_bytes: usize,
    pub details: T,
}

impl<T> Checked<T> {
    /// For a write that adds no events or state, and so is taken on a full disk too.
    pub fn adding_nothing(key: SessionKey, details: T) -> Self {
        Self { key, when_full: WhenFull::Allow, size_bytes: 0, details }
    }
}

/// A reply, which is sent once the write is durable.
pub(crate) enum Answer<T> {
    Ready(T),
    /// It is made from the session, without its events, as the write's records leave it.
    FromSession(Box<dyn FnOnce(Session) -> T + Send>),
}

impl Answer<Session> {
    /// The session, without its events, as the write's records leave it.
    pub fn written_session() -> Self {
        Self::FromSession(Box::new(|session| session))
    }
}

impl<T: 'static> Answer<T> {
    pub(super) fn map<R: 'static>(self, wrap: fn(T) -> R) -> Answer<R> {
        match self {
            Self::Ready(reply) => Answer::Ready(wrap(reply)),
            Self::FromSession(make) => {
                Answer::FromSession(Box::new(move |session| wrap(make(session))))
            }
        }
    }
}
