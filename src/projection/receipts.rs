//! Remembers the writes that carried a request id, so that a retry is answered and not applied.

use std::{collections::VecDeque, time::Duration};

use hashbrown::HashMap;

use crate::{
    Event, Timestamp, Version,
    codec::{Decode, Encode},
    limits,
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

#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(crate) struct Receipt {
    pub request_id: u128,
    pub time: Timestamp,
    /// The version that the write left its session at.
    pub version: Version,
    /// How many sessions it erased.
    pub count: u64,
    /// If it stored nothing, the age of the retry that was told so.
    pub declined: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Receipts {
    /// Oldest first.
    queue: VecDeque<Receipt>,
    /// Each receipt's place in the queue, counting those that have left it.
    places: HashMap<u128, usize>,
    evicted_count: usize,
    /// The sum of the gaps in the queue.
    span_millis: i64,
    /// No snapshot has these: it must not keep an event that was removed.
    popped: VecDeque<(u128, Event)>,
    popped_bytes: usize,
}

impl Receipts {
    /// Adds a receipt, and returns the time of the last one that had to go.
    pub fn insert(&mut self, receipt: Receipt) -> Option<Timestamp> {
        self.places.insert(receipt.request_id, self.evicted_count + self.queue.len());
        self.span_millis += self.queue.back().map_or(0, |last| gap_millis(last.time, receipt.time));
        self.queue.push_back(receipt);
        let mut forgotten = None;
        while let Some(&oldest) = self.queue.front()
            && (self.queue.len() > limits::RETRY_WRITES
                || self.span_millis > limits::RETRY_WINDOW.as_millis() as i64)
        {
            self.queue.pop_front();
            self.span_millis -=
                self.queue.front().map_or(0, |next| gap_millis(oldest.time, next.time));
            if self.places.get(&oldest.request_id) == Some(&self.evicted_count) {
                self.places.remove(&oldest.request_id);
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

    pub fn keep_popped(&mut self, request_id: u128, event: Event) {
        while self.popped_bytes > POPPED_BYTES
            && let Some((_, oldest)) = self.popped.pop_front()
        {
            self.popped_bytes -= oldest.size_bytes();
        }
        self.popped_bytes += event.size_bytes();
        self.popped.push_back((request_id, event));
    }

    pub fn get(&self, request_id: u128) -> Option<Receipt> {
        self.places.get(&request_id).map(|place| self.queue[place - self.evicted_count])
    }

    pub fn popped(&self, request_id: u128) -> Option<&Event> {
        self.popped.iter().rfind(|(id, _)| *id == request_id).map(|(_, event)| event)
    }

    pub fn to_vec(&self) -> Vec<Receipt> {
        self.queue.iter().copied().collect()
    }
}
