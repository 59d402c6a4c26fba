//! Shrinks the engine's sizes, so that a store of a few sessions reaches them.

use std::time::Duration;

use sessiondb::testing::Sizes;

use crate::Dice;

/// Each size is left as it is, or shrunk, apart from the others.
pub(crate) fn draw(dice: &mut Dice) -> Sizes {
    let usual = Sizes::default();
    Sizes {
        group_bytes: dice.pick(&[2_000, usual.group_bytes, usual.group_bytes]),
        put_record_bytes: dice.pick(&[1, 1_000, usual.put_record_bytes]),
        history_batch_entries: dice.pick(&[1, 3, usual.history_batch_entries]),
        long_history_entries: dice.pick(&[1, usual.long_history_entries]),
        retry_window: dice.pick(&[Duration::from_secs(20), usual.retry_window]),
        large_run_receipts: dice.pick(&[3, usual.large_run_receipts]),
        pack_bytes: dice.pick(&[8_000, 40_000, usual.pack_bytes]),
        block_bytes: dice.pick(&[300, 4_000, usual.block_bytes]),
        large_extent_bytes: dice.pick(&[2_000, usual.large_extent_bytes]),
        page_bytes: dice.pick(&[1, 300, usual.page_bytes]),
        large_value_bytes: dice.pick(&[40, 600, usual.large_value_bytes, usual.large_value_bytes]),
        small_file_bytes: dice.pick(&[1, 2_000, usual.small_file_bytes]),
        sessions_relocated_at_once: dice.pick(&[1, 2, usual.sessions_relocated_at_once]),
        sessions_indexed_at_once: dice.pick(&[1, usual.sessions_indexed_at_once]),
        recent_writes: dice.pick(&[1, 4, usual.recent_writes]),
        feed_page_bytes: dice.pick(&[2_000, usual.feed_page_bytes]),
        // The simulator expires sessions by requests, one at a time.
        sessions_expired_at_once: usual.sessions_expired_at_once,
    }
}

/// Reading a large event in tiny pieces would take most of a run's time.
pub(crate) fn largest_event_bytes(sizes: &Sizes) -> usize {
    let has_tiny_pieces = sizes.large_value_bytes < Sizes::default().large_value_bytes;
    if has_tiny_pieces { 5_000 } else { usize::MAX }
}
