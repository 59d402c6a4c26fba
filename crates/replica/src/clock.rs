//! The time that a node puts on its commands.
//!
//! It does not step with the node's wall clock. NATS's clock is a check on it: no node applies a
//! message whose two times are too far apart.

use parking_lot::Mutex;
use sessiondb::{SteadyClock, Timestamp, disk::MachineTime};

pub(crate) struct NodeClock(Mutex<SteadyClock>);

impl NodeClock {
    pub fn new() -> Self {
        Self(SteadyClock::new(MachineTime::now()).into())
    }

    pub fn now(&self) -> Timestamp {
        self.0.lock().now(MachineTime::now())
    }

    /// Follows a step of the wall clock that has lasted, and returns whether there was one.
    pub fn review(&self) -> bool {
        let has_lasted = self.0.lock().review(MachineTime::now()).is_some();
        if has_lasted {
            self.reset();
        }
        has_lasted
    }

    /// Takes the wall clock's time at once.
    pub fn reset(&self) {
        *self.0.lock() = SteadyClock::new(MachineTime::now());
    }
}
