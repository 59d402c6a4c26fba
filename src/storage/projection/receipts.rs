//! Remembers the writes that carried a request id, so that a retry is answered and not applied.

use std::{collections::VecDeque, time::Duration};

use hashbrown::HashMap;

use crate::{
    Event, Timestamp, Version, limits,
    model::{
        RequestId, Sizes,
        codec::{Decode, Encode},
    },
};

/// The most bytes of popped events that are kept, beside the newest one.
const POPPED_BYTES: usize = 16 << 20;

/// Two receipts in a row that are further apart than this may have a step of the clock between them.
const LONGEST_TRUSTED_GAP_MILLIS: i64 = 60_000;
/// What such a gap counts for. So an idle store remembers for longer than it must.
const UNTRUSTED_GAP_MILLIS: i64 = 1_000;

/// The time from one receipt to the next, counted so that no step of a clock makes receipts old.
fn gap_millis(earlier: Timestamp, later: Timestamp) -> i64 {
    let millis = |time: Timestamp| (time.seconds() * 1e3) as i64;
    let gap = millis(later).saturating_sub(millis(earlier));
    if gap.saturating_abs() <= LONGEST_TRUSTED_GAP_MILLIS { gap } else { UNTRUSTED_GAP_MILLIS }
}

/// What is remembered of one write.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(crate) struct Receipt {
    pub request_id: RequestId,
    pub time: Timestamp,
    /// The version that the write left its session at.
    pub version: Version,
    /// A number that its reply is made from, such as how many sessions it erased.
    pub reply_number: u64,
    /// If it stored nothing, the age of the retry that was told so.
    pub declined: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Receipts {
    /// Oldest first.
    queue: VecDeque<Receipt>,
    /// Each receipt's index in the queue, counting those that have left it.
    indexes: HashMap<RequestId, usize>,
    evicted_count: usize,
    /// The sum of the gaps in the queue.
    span_millis: i64,
    /// The events that pops removed. No snapshot has these, or a purge would leave them on the disk.
    popped: VecDeque<(RequestId, Event)>,
    popped_bytes: usize,
}

impl Receipts {
    /// Adds a receipt, and returns the time of the last one that had to go.
    pub fn insert(&mut self, receipt: Receipt, sizes: &Sizes) -> Option<Timestamp> {
        self.indexes.insert(receipt.request_id, self.evicted_count + self.queue.len());
        self.span_millis += self.queue.back().map_or(0, |last| gap_millis(last.time, receipt.time));
        self.queue.push_back(receipt);
        let mut forgotten = None;
        while let Some(&oldest) = self.queue.front()
            && (self.queue.len() > sizes.kept_receipts
                || self.span_millis > limits::RETRY_WINDOW.as_millis() as i64)
        {
            self.queue.pop_front();
            self.span_millis -=
                self.queue.front().map_or(0, |next| gap_millis(oldest.time, next.time));
            if self.indexes.get(&oldest.request_id) == Some(&self.evicted_count) {
                self.indexes.remove(&oldest.request_id);
            }
            self.evicted_count += 1;
            forgotten = Some(oldest.time);
        }
        forgotten
    }

    /// How long it has been since the last receipt that had to go, whose time was `forgotten`.
    pub fn time_since(&self, forgotten: Timestamp, now: Timestamp) -> Duration {
        let millis = self.queue.front().zip(self.queue.back()).map_or(0, |(oldest, newest)| {
            gap_millis(forgotten, oldest.time) + self.span_millis + gap_millis(newest.time, now)
        });
        Duration::from_millis(millis.max(0).unsigned_abs())
    }

    pub fn keep_popped(&mut self, request_id: RequestId, event: Event) {
        while self.popped_bytes > POPPED_BYTES
            && let Some((_, oldest)) = self.popped.pop_front()
        {
            self.popped_bytes -= oldest.size_bytes();
        }
        self.popped_bytes += event.size_bytes();
        self.popped.push_back((request_id, event));
    }

    pub fn get(&self, request_id: RequestId) -> Option<Receipt> {
        self.indexes.get(&request_id).map(|index| self.queue[index - self.evicted_count])
    }

    pub fn popped(&self, request_id: RequestId) -> Option<&Event> {
        self.popped.iter().rfind(|(id, _)| *id == request_id).map(|(_, event)| event)
    }

    /// Panics unless every request id leads to its own receipt, and the queue is within its bounds.
    #[cfg(feature = "testing")]
    pub(super) fn assert_invariants(&self, sizes: &Sizes) {
        assert!(self.queue.len() <= sizes.kept_receipts, "too many receipts are kept");
        for receipt in &self.queue {
            let found = self.get(receipt.request_id).map(|found| found.request_id);
            assert_eq!(found, Some(receipt.request_id), "a receipt cannot be found by its id");
        }
    }

    pub fn to_vec(&self) -> Vec<Receipt> {
        self.queue.iter().copied().collect()
    }
}
