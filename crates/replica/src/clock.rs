//! The time that a node puts on its commands and messages.
//!
//! It does not jump when the machine's wall clock does. NATS's clock serves as a check on it: no
//! node applies a message whose time of sending is too far from the time at which NATS stored it.

use parking_lot::Mutex;
use sessiondb::{Timestamp, disk::MachineTime, transport::SteadyClock};

pub(crate) struct NodeClock(Mutex<SteadyClock>);

impl NodeClock {
    pub fn new() -> Self {
        Self(Mutex::new(SteadyClock::new(MachineTime::now())))
    }

    pub fn now(&self) -> Timestamp {
        self.0.lock().now(MachineTime::now())
    }

    /// Takes the wall clock's time if that has jumped, and has not jumped back for some minutes.
    /// Returns whether it did so.
    pub fn follow_lasting_step(&self) -> bool {
        let has_lasted = self.0.lock().review(MachineTime::now()).is_some();
        if has_lasted {
            self.set_from_wall_clock();
        }
        has_lasted
    }

    pub fn set_from_wall_clock(&self) {
        *self.0.lock() = SteadyClock::new(MachineTime::now());
    }
}
