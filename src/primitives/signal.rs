//! Wakes a background thread, or tells it to stop.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use super::Monitor;

#[derive(Default)]
pub(crate) struct Signal {
    raised: Monitor<bool>,
    stopped: AtomicBool,
}

impl Signal {
    pub fn raise(&self) {
        self.raised.change(|raised| *raised = true);
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
        self.raise();
    }

    pub fn stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Sleeps until the signal is raised or `timeout` passes. Returns whether to go on.
    pub fn wait(&self, timeout: Duration) -> bool {
        self.raised.wait(timeout, |raised| std::mem::take(raised) || self.stopped());
        !self.stopped()
    }
}
