//! Wakes a background thread, or tells it to stop.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Signal {
    raised: Mutex<bool>,
    changed: Condvar,
    stopped: AtomicBool,
}

impl Signal {
    pub fn raise(&self) {
        *self.raised.lock() = true;
        self.changed.notify_one();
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
        let mut raised = self.raised.lock();
        self.changed.wait_while_for(&mut raised, |raised| !*raised && !self.stopped(), timeout);
        *raised = false;
        !self.stopped()
    }
}
