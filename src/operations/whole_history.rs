//! Stores a whole history under a command's key: one that the caller gave, or a copy of another.

use super::{NewEntry, new_entry, transaction::Transaction};
use crate::{
    Point, Result, SessionKey, Timestamp, Ttl, primitives::split_by_size, storage::projection::Step,
};

/// What a session had, read in order to be stored again.
pub(super) struct CopiedHistory {
    pub entries: Vec<NewEntry>,
    pub updated: Timestamp,
}

/// Reads the entries of `source` that come before `at`, but for the events whose positions `is_left_out`.
pub(super) fn copy(
    transaction: &mut Transaction<'_>,
    source: &SessionKey,
    at: Option<Point>,
    is_left_out: impl Fn(u64) -> bool + Send + 'static,
) -> Result<CopiedHistory> {
    transaction.read(source, move |history| {
        let mut entries = Vec::new();
        for found in history.files.entries_before(&history.stored, at.as_ref())? {
            let found = found?;
            if !(found.summary.kind.is_event() && is_left_out(found.summary.position.0)) {
                entries.push(NewEntry::new(history.files.load(&found)?));
            }
        }
        Ok(CopiedHistory { entries, updated: history.stored.meta.updated })
    })
}

/// Records `entries` as a new incarnation, in place of any session with the key. Nobody sees it until the
/// last record, which also has `last_step`, so a crash before that changes nothing.
pub(super) fn record(
    transaction: &mut Transaction<'_>,
    entries: &[NewEntry],
    ttl: Ttl,
    updated: Timestamp,
    last_step: Option<Step<'_>>,
) -> Result<()> {
    let position = transaction.head().map(|old| old.position).unwrap_or_default();
    let mut parts = Vec::new();
    let mut steps =
        vec![Step::Stage { incarnation: transaction.next_incarnation(), ttl, position }];
    let record_bytes = transaction.sizes().put_record_bytes;
    for (index, run) in split_by_size(entries, record_bytes, NewEntry::size_bytes).enumerate() {
        if index > 0 {
            parts.push(std::mem::take(&mut steps));
        }
        steps.push(Step::PushStaged { entries: new_entry::recorded(run) });
    }
    steps.push(Step::Publish { updated });
    steps.extend(last_step);
    parts.push(steps);
    transaction.record_in_parts(parts).map(drop)
}
