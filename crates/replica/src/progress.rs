//! How far the node has come in the stream.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::ids::Sequence;

#[derive(Default)]
pub(crate) struct Progress {
    /// The sequence of the first message that has not been applied. Only the follower sets it.
    next_to_apply: AtomicU64,
    /// The highest sequence at which JetStream has stored a message of this node.
    last_published: AtomicU64,
    last_trim: Mutex<Option<AnnouncedTrim>>,
}

/// A trim of the stream that some node has announced. It may not have finished.
#[derive(Clone, Copy)]
pub(crate) struct AnnouncedTrim {
    /// Where the stream will start after the trim.
    pub new_start: Sequence,
    /// When this node applied the announcement.
    pub seen_at: Instant,
}

impl Progress {
    pub fn next_to_apply(&self) -> Sequence {
        Sequence(self.next_to_apply.load(SeqCst))
    }

    /// Goes to where a newly opened store needs the stream from. That may be further back.
    pub fn restart_at(&self, sequence: Sequence) {
        self.next_to_apply.store(sequence.0, SeqCst);
    }

    /// Moves past the message whose parts have these sequences.
    pub fn move_past(&self, message: &Range<Sequence>) {
        debug_assert_eq!(message.start, self.next_to_apply(), "a message was skipped or repeated");
        debug_assert!(!message.is_empty(), "a message has at least one part");
        self.next_to_apply.store(message.end.0, SeqCst);
    }

    pub fn note_published(&self, sequence: Sequence) {
        self.last_published.fetch_max(sequence.0, SeqCst);
    }

    /// Whether the stream is known to have a message that the node has not applied.
    pub fn is_behind(&self) -> bool {
        Sequence(self.last_published.load(SeqCst)) >= self.next_to_apply()
    }

    pub fn note_trim(&self, new_start: Sequence) {
        *self.last_trim.lock() = Some(AnnouncedTrim { new_start, seen_at: Instant::now() });
    }

    pub fn last_trim(&self) -> Option<AnnouncedTrim> {
        *self.last_trim.lock()
    }
}
