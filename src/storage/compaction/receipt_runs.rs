//! Saves an image's receipts in a file of their own, which is removed whole once they are too old.

use std::collections::BTreeSet;

use super::{Work, merging::merged_count};
use crate::{
    Result,
    files::tree::{RowChange, TreeRef},
    model::codec,
    storage::{
        history::{IdFilter, receipt_key},
        manifest::ReceiptRun,
        projection::Image,
        stored::Receipt,
    },
};

/// Returns all runs that are still needed.
pub(super) fn write(work: &Work<'_>, image: &Image) -> Result<Vec<ReceiptRun>> {
    let horizon_millis = image.store_meta.receipt_clock.horizon_millis(work.sizes.retry_window);
    let mut runs = work.previous.receipt_runs.clone();
    runs.retain(|run| run.latest_millis >= horizon_millis);
    let mut receipts: Vec<Receipt> = image.receipts().copied().collect();
    if receipts.is_empty() {
        return Ok(runs);
    }
    let counts = runs.iter().rev().map(|run| run.receipt_count);
    let small = counts.take_while(|count| *count < work.sizes.large_run_receipts);
    let kept_count = runs.len() - merged_count(small, receipts.len() as u64);
    let merged = runs[kept_count..].iter().flat_map(|run| work.files.receipts_of(run));
    // A run that cannot be read stays until it is too old.
    if let Ok(older) = merged.collect::<Result<Vec<_>>>() {
        runs.truncate(kept_count);
        receipts.splice(..0, older);
    }
    receipts.retain(|receipt| receipt.clock_millis >= horizon_millis);
    // Of two receipts with one id, the newer is kept.
    receipts.reverse();
    receipts.sort_by_key(|receipt| receipt.request_id.0);
    receipts.dedup_by_key(|receipt| receipt.request_id);
    runs.extend(write_run(work, &receipts)?);
    Ok(runs)
}

fn write_run(work: &Work<'_>, receipts: &[Receipt]) -> Result<Option<ReceiptRun>> {
    let Some(latest_millis) = receipts.iter().map(|receipt| receipt.clock_millis).max() else {
        return Ok(None);
    };
    let rows = receipts.iter().map(|receipt| {
        let key = receipt_key(receipt.request_id).to_vec().into();
        Ok(RowChange { key, value: Some(codec::to_vec(receipt).into()) })
    });
    let (tree, mut file) = work.write_tree(&TreeRef::default(), rows, BTreeSet::new())?;
    let filter_offset = file.offset();
    file.write_value(&IdFilter::of(receipts.iter().map(|receipt| receipt.request_id)))?;
    file.sync()?;
    let receipt_count = receipts.len() as u64;
    Ok(tree.root.map(|root| ReceiptRun { root, filter_offset, receipt_count, latest_millis }))
}
