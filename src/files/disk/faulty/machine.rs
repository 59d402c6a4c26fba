//! The clocks of the machine that a faulty disk is in.

use std::sync::Arc;

use crate::{Timestamp, files::disk::MachineTime};

#[derive(Clone)]
pub(super) struct Clocks {
    pub true_time: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    /// How far the wall clock is ahead of the true time.
    pub error_seconds: f64,
    restart_count: u64,
}

impl Default for Clocks {
    fn default() -> Self {
        Self { true_time: Arc::new(Timestamp::now), error_seconds: 0.0, restart_count: 0 }
    }
}

impl Clocks {
    pub fn read(&self) -> MachineTime {
        let now = (self.true_time)();
        MachineTime {
            wall: now.shifted(self.error_seconds),
            // Each start has an uptime of its own, which says nothing of the one before.
            uptime_seconds: now.seconds() - self.restart_count as f64 * 1e5,
            boot_id: self.restart_count,
        }
    }

    pub fn after_restart(&self) -> Self {
        Self { error_seconds: 0.0, restart_count: self.restart_count + 1, ..self.clone() }
    }
}
