//! When a crash test stops.

use std::time::{Duration, Instant};

const DEFAULT_TIME: Duration = Duration::from_secs(10);

pub struct Budget {
    deadline: Option<Instant>,
    most_crashes: Option<u64>,
}

impl Budget {
    /// It is spent when either limit is reached. With neither, it lasts for the default time.
    pub fn new(time: Option<Duration>, most_crashes: Option<u64>) -> Self {
        let time = if time.is_none() && most_crashes.is_none() { Some(DEFAULT_TIME) } else { time };
        Self { deadline: time.and_then(|time| Instant::now().checked_add(time)), most_crashes }
    }

    pub fn is_spent(&self, crashes: u64) -> bool {
        self.most_crashes.is_some_and(|most| crashes >= most)
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
