//! Receipts: what is remembered of the writes that carried a request id, and for how long.

use std::time::Duration;

use crate::{
    Timestamp, Version,
    model::{
        RequestId,
        codec::{Decode, Encode},
    },
};

/// Two receipts in a row that are further apart than this may have a step of the clock between them.
const LONGEST_TRUSTED_GAP_MILLIS: i64 = 60_000;
/// What such a gap counts for. So an idle store remembers for longer than it must.
const UNTRUSTED_GAP_MILLIS: i64 = 1_000;

/// What is remembered of one write.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(crate) struct Receipt {
    pub request_id: RequestId,
    pub time: Timestamp,
    /// What the [`ReceiptClock`] showed.
    pub clock_millis: i64,
    /// The version that the write left its session at.
    pub version: Version,
    /// A number that its reply is made from, such as how many sessions it erased.
    pub reply_number: u64,
    /// If it stored nothing, the age of the retry that was told so.
    pub declined: Option<Duration>,
}

/// Adds up the time from each receipt to the next, so that no step of a clock makes receipts old.
///
/// It follows from the log alone. So all replicas forget a receipt at the same write, whenever each
/// of them gets round to removing it from its files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(crate) struct ReceiptClock {
    last_receipt: Option<Timestamp>,
    /// It can go back a little, since the times of a cluster's writes come from several machines.
    millis: i64,
    /// The least and the most that it has shown.
    lowest_millis: i64,
    highest_millis: i64,
    /// Receipts up to this time may be missing, however young they are.
    lost_until_millis: Option<i64>,
}

impl ReceiptClock {
    /// The clock of a store that has lost the receipts up to `time`.
    pub fn after_loss(time: Timestamp) -> Self {
        Self { last_receipt: Some(time), lost_until_millis: Some(0), ..Self::default() }
    }

    fn millis_at(&self, time: Timestamp) -> i64 {
        let gap = self.last_receipt.map_or(0, |last| time.millis().saturating_sub(last.millis()));
        let is_trusted = gap.saturating_abs() <= LONGEST_TRUSTED_GAP_MILLIS;
        self.millis.saturating_add(if is_trusted { gap } else { UNTRUSTED_GAP_MILLIS })
    }

    /// Moves on to the time of a new receipt, and returns what it shows then.
    pub fn advance(&mut self, time: Timestamp) -> i64 {
        self.millis = self.millis_at(time);
        self.last_receipt = Some(time);
        self.lowest_millis = self.lowest_millis.min(self.millis);
        self.highest_millis = self.highest_millis.max(self.millis);
        self.millis
    }

    /// Receipts from before this time are forgotten.
    pub fn horizon_millis(&self, window: Duration) -> i64 {
        self.highest_millis.saturating_sub(whole_millis(window))
    }

    /// Whether a receipt that was made `age` before `now` could have been forgotten since.
    pub fn may_have_forgotten(&self, age: Duration, now: Timestamp, window: Duration) -> bool {
        let made_millis = self.millis_at(now).saturating_sub(whole_millis(age));
        made_millis.max(self.lowest_millis) < self.horizon_millis(window)
            || self.lost_until_millis.is_some_and(|lost_until| made_millis <= lost_until)
    }
}

fn whole_millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
