//! What keeps the node from taking writes, if anything does.
//!
//! Every part of the node reports its failures here. The trouble ends when a message of this node
//! comes back through the stream in time, since that shows that the whole way works.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use sessiondb::Error;

pub(crate) struct Health {
    /// The last failure, or `None` if the node is healthy.
    trouble: Mutex<Option<String>>,
    /// Whether the stream has lost messages that this node has applied. Its sequences then stand
    /// for other messages than those in the store, so the node stops following it for good.
    has_diverged: AtomicBool,
}

impl Health {
    pub fn new() -> Self {
        Self {
            trouble: Mutex::new(Some("the node is catching up".into())),
            has_diverged: AtomicBool::new(false),
        }
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    pub fn has_diverged(&self) -> bool {
        self.has_diverged.load(SeqCst)
    }

    /// Makes `error` the node's trouble. After a divergence, that stays the trouble instead.
    pub fn report(&self, error: &Error) {
        let reason = error.to_string();
        let mut trouble = self.trouble.lock();
        if trouble.as_ref() != Some(&reason) && !self.has_diverged() {
            tracing::warn!(reason, "the node cannot keep up with its cluster");
            *trouble = Some(reason);
        }
    }

    pub fn report_divergence(&self) {
        let reason = "the stream has lost messages that this node has applied";
        self.report(&Error::Unavailable(reason.into()));
        self.has_diverged.store(true, SeqCst);
    }

    pub fn report_recovery(&self) {
        if self.trouble.lock().take().is_some() {
            tracing::info!("the node is in step with its cluster");
        }
    }

    /// The error for a request that could not be served, and that changed nothing.
    pub fn unavailable(&self) -> Error {
        Error::Unavailable(self.reason_for_no_answer())
    }

    /// The error for a write that was queued, and that may still be applied.
    pub fn outcome_unknown(&self) -> Error {
        Error::OutcomeUnknown(self.reason_for_no_answer())
    }

    fn reason_for_no_answer(&self) -> String {
        let trouble = self.trouble().unwrap_or_else(|| "the node is behind".into());
        format!("the cluster did not answer in time: {trouble}")
    }
}
