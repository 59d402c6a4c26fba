//! How far a node has come in the stream, and what keeps it from going on.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use sessiondb::Error;

pub(crate) struct Progress {
    /// The first message that has not been applied.
    next: AtomicU64,
    /// The last message that is known to exist.
    end: AtomicU64,
    /// Whether the stream has gone back, so that its sequence numbers mean nothing here.
    is_lost: AtomicBool,
    /// The last failure, until a message of this node's comes through.
    trouble: Mutex<Option<String>>,
}

impl Progress {
    pub fn new() -> Self {
        let (next, end, is_lost) = Default::default();
        Self { next, end, is_lost, trouble: Some("the node is catching up".into()).into() }
    }

    pub fn next(&self) -> u64 {
        self.next.load(SeqCst)
    }

    pub fn move_to(&self, next: u64) {
        self.next.store(next, SeqCst);
    }

    pub fn is_behind(&self) -> bool {
        self.end.load(SeqCst) >= self.next()
    }

    /// Notes where a message was stored, which was made when `next_then` was the next one.
    pub fn acknowledged(&self, sequence: u64, next_then: u64) {
        self.end.fetch_max(sequence, SeqCst);
        if sequence < next_then {
            self.report(&Error::Unavailable(
                "the stream has lost messages that this node has applied".into(),
            ));
            self.is_lost.store(true, SeqCst);
        }
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(SeqCst)
    }

    pub fn report(&self, error: &Error) {
        let (reason, mut trouble) = (error.to_string(), self.trouble.lock());
        if trouble.as_ref() != Some(&reason) && !self.is_lost() {
            tracing::warn!(reason, "the node cannot keep up with its cluster");
            *trouble = Some(reason);
        }
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    pub fn recovered(&self) {
        if self.trouble.lock().take().is_some() {
            tracing::info!("the node is in step with its cluster");
        }
    }
}
