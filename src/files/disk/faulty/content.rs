//! A file's bytes, twice: as reads show them, and as a power loss may leave them.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;

use crate::files::disk::memory::write_into;

const SECTOR_BYTES: usize = 512;

#[derive(Debug, Clone, Default)]
pub(super) struct Content {
    /// The page cache.
    pub visible: Arc<Vec<u8>>,
    durable: Arc<Vec<u8>>,
    /// The writes since the last sync, widened to whole sectors, by their first sector.
    dirty: Vec<(usize, Arc<[u8]>)>,
    /// Each length that the file has had since the last sync.
    lengths: Vec<usize>,
}

impl Content {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let old_len = self.visible.len();
        write_into(Arc::make_mut(&mut self.visible), offset, bytes);
        let (first, len) = (offset / SECTOR_BYTES, self.visible.len());
        let end = (offset + bytes.len()).next_multiple_of(SECTOR_BYTES).min(len);
        self.dirty.push((first, self.visible[first * SECTOR_BYTES..end].into()));
        self.lengths.extend((len != old_len).then_some(len));
    }

    pub fn resize(&mut self, size_bytes: usize) {
        if size_bytes != self.visible.len() {
            set_length(Arc::make_mut(&mut self.visible), size_bytes);
            self.lengths.push(size_bytes);
        }
    }

    pub fn sync(&mut self) {
        let durable = Arc::make_mut(&mut self.durable);
        for (first, bytes) in self.dirty.drain(..) {
            write_into(durable, first * SECTOR_BYTES, &bytes);
        }
        set_length(durable, self.visible.len());
        self.lengths.clear();
    }

    /// As Linux does when a sync fails: some pages were written, and all now count as clean.
    pub fn fail_sync(&mut self, rng: &mut Rng) {
        let mut durable = self.with_some_sectors(rng);
        set_length(&mut durable, self.durable.len());
        (self.durable, self.dirty) = (durable.into(), Vec::new());
    }

    pub fn after_power_loss(&self, rng: &mut Rng) -> Self {
        let mut durable = self.durable.clone();
        if !self.dirty.is_empty() || !self.lengths.is_empty() {
            let mut bytes = self.with_some_sectors(rng);
            let length = self.lengths.get(rng.usize(..=self.lengths.len()));
            set_length(&mut bytes, length.copied().unwrap_or(self.durable.len()));
            durable = bytes.into();
        }
        Self { visible: durable.clone(), durable, ..Self::default() }
    }

    /// The durable bytes, with each dirty sector as it was after any one of its writes, or none.
    fn with_some_sectors(&self, rng: &mut Rng) -> Vec<u8> {
        let kept_percent = [0, 30, 70, 95, 100][rng.usize(..5)];
        let mut kept = BTreeMap::new();
        for (first, bytes) in &self.dirty {
            let sectors = (*first..).zip(bytes.chunks(SECTOR_BYTES));
            kept.extend(sectors.filter(|_| rng.u32(..100) < kept_percent));
        }
        let mut bytes = Vec::clone(&self.durable);
        kept.into_iter()
            .for_each(|(sector, kept)| write_into(&mut bytes, sector * SECTOR_BYTES, kept));
        bytes
    }

    pub fn flip(&mut self, offset: usize, bit: u8) {
        for bytes in [&mut self.visible, &mut self.durable] {
            if let Some(byte) = Arc::make_mut(bytes).get_mut(offset) {
                *byte ^= 1 << bit;
            }
        }
    }
}

/// As `resize` with zeros, which in a debug build would take a fifth of the simulator's time.
fn set_length(bytes: &mut Vec<u8>, size_bytes: usize) {
    bytes.truncate(size_bytes);
    bytes.extend_from_slice(&vec![0; size_bytes - bytes.len()]);
}
