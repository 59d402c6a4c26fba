//! Keeps a group of writes open for those that are about to arrive.

use std::time::{Duration, Instant};

/// The longest that an open group waits for one more write.
const LONGEST_GAP: Duration = Duration::from_micros(100);

/// Decides how long a group of writes waits for more.
///
/// Writers that have just been answered are usually back within microseconds. If the group did not
/// wait for them, they would form two groups that take turns, each with a sync or a round trip.
#[derive(Debug)]
pub struct GroupWindow {
    expected_count: usize,
    group_cost: Duration,
    opened: Instant,
    /// The size of the group when it last grew, and when that was.
    count: usize,
    last_arrival: Instant,
}

impl GroupWindow {
    /// Waits for `expected_count` writes, but no longer than one more group would take.
    pub fn new(expected_count: usize, group_cost: Duration) -> Self {
        let opened = Instant::now();
        Self { expected_count, group_cost, opened, count: 0, last_arrival: opened }
    }

    /// Whether a group that has `count` writes should go on waiting. If so, this has already given
    /// other threads a turn. A lone writer never waits.
    pub fn stays_open(&mut self, count: usize) -> bool {
        if self.expected_count <= count.max(1) {
            return false;
        }
        let now = Instant::now();
        if count > self.count {
            self.count = count;
            self.last_arrival = now;
        }
        let have_arrivals_stopped = now - self.last_arrival >= LONGEST_GAP.min(self.group_cost / 2);
        if have_arrivals_stopped || now - self.opened >= self.group_cost {
            return false;
        }
        std::thread::yield_now();
        true
    }

    /// Waits while the window [stays open](Self::stays_open), giving tokio's other tasks turns too.
    #[cfg(feature = "transport")]
    pub async fn wait(mut self, count: impl Fn() -> usize) {
        while self.stays_open(count()) {
            tokio::task::yield_now().await;
        }
    }
}
