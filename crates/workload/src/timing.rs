//! Counts operations and how long each took.

use std::{
    sync::Barrier,
    time::{Duration, Instant},
};

use hdrhistogram::Histogram;
use serde::Serialize;

/// The latencies of one kind of operation, in nanoseconds.
#[derive(Debug, Clone)]
pub struct Timings(Histogram<u64>);

/// A rate, and latencies in microseconds.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[allow(missing_docs)]
pub struct Summary {
    pub count: u64,
    pub per_second: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
    pub p999_micros: f64,
}

impl Default for Timings {
    fn default() -> Self {
        Self(Histogram::new(2).expect("two digits are in range"))
    }
}

impl Timings {
    /// Records an operation that began at `start`, and returns when it ended.
    pub fn record(&mut self, start: Instant) -> Instant {
        let end = Instant::now();
        self.0.record((end - start).as_nanos() as u64).expect("the histogram grows");
        end
    }

    /// Adds another's operations.
    pub fn merge(&mut self, other: &Self) {
        self.0 += &other.0;
    }

    /// Sums up operations that took `elapsed` in all.
    pub fn summary(&self, elapsed: Duration) -> Summary {
        let micros = |quantile| self.0.value_at_quantile(quantile) as f64 / 1e3;
        Summary {
            count: self.0.len(),
            per_second: self.0.len() as f64 / elapsed.as_secs_f64(),
            p50_micros: micros(0.5),
            p99_micros: micros(0.99),
            p999_micros: micros(0.999),
        }
    }
}

/// Runs each operation on a thread of its own, over and over, for `duration`. It gets the count of
/// its earlier calls.
pub fn on_threads<E: Send, F: FnMut(usize) -> Result<(), E> + Send>(
    duration: Duration,
    operations: Vec<F>,
) -> Result<Summary, E> {
    let barrier = &Barrier::new(operations.len() + 1);
    std::thread::scope(|scope| {
        let spawn = |mut operation: F| {
            scope.spawn(move || {
                barrier.wait();
                let (mut timings, start) = (Timings::default(), Instant::now());
                let (mut now, mut index) = (start, 0);
                while now - start < duration {
                    operation(index)?;
                    (now, index) = (timings.record(now), index + 1);
                }
                Ok(timings)
            })
        };
        let threads: Vec<_> = operations.into_iter().map(spawn).collect();
        barrier.wait();
        let (mut all, start) = (Timings::default(), Instant::now());
        for thread in threads {
            all.merge(&thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(all.summary(start.elapsed()))
    })
}
