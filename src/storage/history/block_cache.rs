//! Keeps the parts of packs' blocks that were read lately.

use std::sync::Arc;

use bytes::Bytes;

use crate::{
    Result,
    files::{
        PackNumber,
        pack::{Block, Pack},
    },
    model::EntrySummary,
    primitives::{Cache, Mutex, Weigh},
};

impl Weigh for Bytes {
    fn weight_bytes(&self) -> usize {
        self.len() + 64
    }
}

impl Weigh for Arc<[EntrySummary]> {
    fn weight_bytes(&self) -> usize {
        size_of_val::<[EntrySummary]>(self) + 64
    }
}

/// What has been read of blocks, by pack and first slot.
pub(super) struct BlockCache<V>(Mutex<Cache<(PackNumber, u32), V>>);

impl<V: Weigh + Clone> BlockCache<V> {
    pub fn new(budget_bytes: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Cache::new(budget_bytes))))
    }

    pub fn get(&self, pack: &Pack, block: &Block, read: impl FnOnce() -> Result<V>) -> Result<V> {
        let key = (pack.reference.number, block.first_slot);
        if let Some(value) = self.0.lock().with(key, |value| value.clone()) {
            return Ok(value);
        }
        let (value, mut cache) = (read()?, self.0.lock());
        cache.trim();
        cache.insert(key, value.clone());
        Ok(value)
    }
}
