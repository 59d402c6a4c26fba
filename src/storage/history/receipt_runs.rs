//! Finds receipts in the files that compactions have written them to.
//!
//! Every write with a request id looks for one, and nearly all in vain. So each file has a filter of
//! its ids, which is kept in memory and takes two bytes for each.

use std::sync::OnceLock;

use super::FileSet;
use crate::{
    Result,
    files::tree::{Direction, Reach, Row, Tree},
    model::{
        RequestId,
        codec::{self, Decode, Encode},
    },
    storage::{manifest::ReceiptRun, stored::Receipt},
};

const IDS_PER_BLOCK: usize = 32;

/// A Bloom filter. An id sets one bit in each word of one block, so a test reads one cache line.
#[derive(Encode, Decode)]
pub(crate) struct IdFilter(Vec<[u64; 8]>);

/// The block and the bits that an id has in any filter.
struct IdBits {
    block_choice: u64,
    masks: [u64; 8],
}

impl IdBits {
    fn of(id: RequestId) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_128(&id.0.to_le_bytes());
        let masks = (hash as u64).to_le_bytes().map(|byte| 1 << (byte % 64));
        Self { block_choice: (hash >> 64) as u64, masks }
    }
}

impl IdFilter {
    pub fn of(ids: impl ExactSizeIterator<Item = RequestId>) -> Self {
        let mut blocks = vec![[0; 8]; ids.len().div_ceil(IDS_PER_BLOCK)];
        for IdBits { block_choice, masks } in ids.map(IdBits::of) {
            let index = (block_choice % blocks.len() as u64) as usize;
            blocks[index].iter_mut().zip(masks).for_each(|(word, mask)| *word |= mask);
        }
        Self(blocks)
    }

    fn may_have(&self, bits: &IdBits) -> bool {
        bits.block_choice.checked_rem(self.0.len() as u64).is_none_or(|index| {
            self.0[index as usize].iter().zip(bits.masks).all(|(word, mask)| word & mask != 0)
        })
    }
}

pub(super) struct OpenRun {
    pub run: ReceiptRun,
    /// Read at first use. `None` if that has failed, so that each search goes to the tree.
    filter: OnceLock<Option<IdFilter>>,
}

impl OpenRun {
    pub fn new(run: ReceiptRun) -> Self {
        Self { run, filter: OnceLock::new() }
    }
}

/// The key of a receipt in its run.
pub(crate) fn receipt_key(id: RequestId) -> [u8; 16] {
    id.0.to_be_bytes()
}

impl FileSet {
    /// The newest receipt with this id. Runs that end before `horizon_millis` are not searched.
    pub fn find_receipt(&self, id: RequestId, horizon_millis: i64) -> Result<Option<Receipt>> {
        let bits = IdBits::of(id);
        let runs = self.receipt_runs.iter().rev();
        for open in runs.filter(|open| open.run.latest_millis >= horizon_millis) {
            let filter = open.filter.get_or_init(|| self.read_filter(&open.run).ok());
            if filter.as_ref().is_none_or(|filter| filter.may_have(&bits))
                && let Some(row) = self.tree_of_run(&open.run).get(&receipt_key(id))?
            {
                return self.receipt_in(&open.run, &row).map(Some);
            }
        }
        Ok(None)
    }

    pub fn read_filter(&self, run: &ReceiptRun) -> Result<IdFilter> {
        Ok(self.pages.file(run.root.file)?.read_value(run.filter_offset)?.0)
    }

    pub fn receipts_of(&self, run: &ReceiptRun) -> impl Iterator<Item = Result<Receipt>> {
        let rows = self.tree_of_run(run).scan(Vec::new()..vec![u8::MAX; 17], Direction::Forwards);
        rows.map(|row| self.receipt_in(run, &row?))
    }

    pub fn tree_of_run(&self, run: &ReceiptRun) -> Tree<'_> {
        Tree { pages: &self.pages, root: Some(run.root), reach: Reach::Disk }
    }

    fn receipt_in(&self, run: &ReceiptRun, row: &Row) -> Result<Receipt> {
        self.tree_of_run(run).decode(row, |row| Ok(codec::decode_prefix(&row.value)?.0))
    }
}
