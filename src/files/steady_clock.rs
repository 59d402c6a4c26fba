//! A clock that tells the date, yet does not step when the machine's wall clock does.

use crate::{
    Timestamp,
    files::disk::MachineTime,
    model::codec::{Decode, Encode},
};

/// A wall clock that differs by no more than this has not stepped.
const TOLERANCE_SECONDS: f64 = 0.5;
/// A step is trusted once it has lasted this long.
const LASTING_SECONDS: f64 = 300.0;

/// Counts on from one reading of the wall clock by the machine's uptime.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub struct SteadyClock {
    boot_id: u64,
    /// The time at which the uptime was zero.
    boot_seconds: f64,
    step: Option<Step>,
}

/// A difference from the wall clock that has not lasted long enough to be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
struct Step {
    size_seconds: f64,
    first_seen_uptime_seconds: f64,
}

impl SteadyClock {
    /// A clock that is set by the wall clock.
    pub fn new(time: MachineTime) -> Self {
        let boot_seconds = time.wall.seconds() - time.uptime_seconds;
        Self { boot_id: time.boot_id, boot_seconds, step: None }
    }

    /// Whether the machine has not restarted since this clock was set.
    pub(crate) fn is_valid_at(&self, time: MachineTime) -> bool {
        self.boot_id == time.boot_id
    }

    /// The present. It is exactly the wall clock's, unless that has stepped.
    pub fn now(&self, time: MachineTime) -> Timestamp {
        self.step_seconds(time).map_or(time.wall, |seconds| time.wall.shifted(-seconds))
    }

    /// How far the wall clock is ahead of this one, if it has stepped.
    fn step_seconds(&self, time: MachineTime) -> Option<f64> {
        let seconds = time.wall.seconds() - time.uptime_seconds - self.boot_seconds;
        (seconds.abs() > TOLERANCE_SECONDS).then_some(seconds)
    }

    /// Looks at the wall clock, which should be done every second or so. Returns the size of a step
    /// that has lasted. The caller then replaces this clock by a [new](Self::new) one.
    pub fn review(&mut self, time: MachineTime) -> Option<f64> {
        self.step = self.step_seconds(time).map(|size_seconds| {
            let is_same =
                |step: &Step| (step.size_seconds - size_seconds).abs() <= TOLERANCE_SECONDS;
            let new = Step { size_seconds, first_seen_uptime_seconds: time.uptime_seconds };
            self.step.filter(is_same).unwrap_or(new)
        });
        let has_lasted =
            |step: &Step| time.uptime_seconds - step.first_seen_uptime_seconds >= LASTING_SECONDS;
        self.step.filter(has_lasted).map(|step| step.size_seconds)
    }
}
