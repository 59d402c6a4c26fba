//! Decides when a compaction gives way to other threads, and when it stops.

use std::cell::Cell;

use crate::{Error, Result, primitives::Signal};

/// About a quarter of a millisecond of compressing.
const TURN_BYTES: usize = 64 << 10;

pub(crate) struct Pace<'a> {
    signal: &'a Signal,
    is_behind: bool,
    turn_bytes: Cell<usize>,
    note_copied: &'a dyn Fn(u64),
}

impl<'a> Pace<'a> {
    /// A compaction that `is_behind` gives way to nobody, or the log would grow and grow.
    /// `note_copied` is told after each turn how many bytes that has copied.
    pub fn new(signal: &'a Signal, is_behind: bool, note_copied: &'a dyn Fn(u64)) -> Self {
        Self { signal, is_behind, turn_bytes: Cell::new(0), note_copied }
    }

    /// Fails if the store is being closed.
    pub fn before_copying(&self, size_bytes: usize) -> Result<()> {
        self.turn_bytes.update(|turn_bytes| turn_bytes + size_bytes);
        if self.turn_bytes.get() >= TURN_BYTES {
            (self.note_copied)(self.turn_bytes.take() as u64);
            if !self.is_behind {
                // A writer that shares this core would otherwise wait milliseconds for the scheduler.
                std::thread::yield_now();
            }
        }
        if self.signal.stopped() { Err(Error::Closed) } else { Ok(()) }
    }
}
