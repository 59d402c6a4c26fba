//! Tells which files of receipts may have a request id.
//!
//! Every write with a request id looks for one, and nearly all in vain. So each file has a filter of
//! its ids, which is kept in memory and takes two bytes for each.

use std::sync::OnceLock;

use crate::{
    model::{
        RequestId,
        codec::{Decode, Encode},
    },
    storage::manifest::ReceiptRun,
};

const IDS_PER_BLOCK: usize = 32;

/// A Bloom filter. An id sets one bit in each word of one block, so a test reads one cache line.
#[derive(Encode, Decode)]
pub(crate) struct IdFilter(Vec<[u64; 8]>);

/// The block and the bits that an id has in any filter.
pub(super) struct IdBits {
    block_choice: u64,
    masks: [u64; 8],
}

impl IdBits {
    pub fn of(id: RequestId) -> Self {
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

    pub(super) fn may_have(&self, bits: &IdBits) -> bool {
        bits.block_choice.checked_rem(self.0.len() as u64).is_none_or(|index| {
            self.0[index as usize].iter().zip(bits.masks).all(|(word, mask)| word & mask != 0)
        })
    }
}

/// A file of receipts, with its filter.
pub(super) struct OpenRun {
    pub run: ReceiptRun,
    /// Read at first use. `None` if that has failed, so that each search goes to the tree.
    pub filter: OnceLock<Option<IdFilter>>,
}

impl OpenRun {
    pub fn new(run: ReceiptRun) -> Self {
        Self { run, filter: OnceLock::new() }
    }
}
