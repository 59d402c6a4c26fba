//! Keeps a group of writes open for those that are about to arrive.

use std::time::{Duration, Instant};

/// The longest that an open group waits for one more write.
const GAP: Duration = Duration::from_micros(100);

/// Writers that have just been answered are usually back within microseconds. Left out, they would
/// split into groups that take turns, and each would pay for a sync or a round trip.
pub struct Linger {
    expected: usize,
    cost: Duration,
    start: Instant,
    /// The size of the group when it last grew, and when that was.
    count: usize,
    last_arrival: Instant,
}

impl Linger {
    /// Waits for `expected` writes, but no longer than the `cost` of one more group.
    pub fn new(expected: usize, cost: Duration) -> Self {
        let start = Instant::now();
        Self { expected, cost, start, count: 0, last_arrival: start }
    }

    /// Whether to wait on for a group that has `count` writes. If so, other threads have had a turn.
    /// A lone writer never waits.
    pub fn goes_on(&mut self, count: usize) -> bool {
        if self.expected <= count.max(1) {
            return false;
        }
        let now = Instant::now();
        if count > self.count {
            (self.count, self.last_arrival) = (count, now);
        }
        if now - self.last_arrival >= GAP.min(self.cost / 2) || now - self.start >= self.cost {
            return false;
        }
        std::thread::yield_now();
        true
    }

    /// As [`Linger::goes_on`] until it says no, giving tokio's other tasks their turns too.
    pub async fn wait(mut self, count: impl Fn() -> usize) {
        while self.goes_on(count()) {
            tokio::task::yield_now().await;
        }
    }
}
