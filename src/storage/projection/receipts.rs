//! The receipts that no compaction has saved yet, and the events that recent pops have removed.

use std::{collections::VecDeque, sync::Arc};

use hashbrown::HashMap;

use crate::{Event, model::RequestId, storage::stored::Receipt};

/// The most bytes of popped events that are kept, beside the newest one.
const POPPED_BYTES: usize = 16 << 20;

pub(super) type ReceiptsById = HashMap<RequestId, Receipt>;

#[derive(Default)]
pub(super) struct Receipts {
    newest: ReceiptsById,
    /// Those that images have, oldest first. There are several if compactions have failed.
    in_images: Vec<Arc<ReceiptsById>>,
    /// No compaction saves these, or a purge would leave them on the disk.
    popped: VecDeque<(RequestId, Event)>,
    popped_bytes: usize,
}

impl Receipts {
    pub fn insert(&mut self, receipt: Receipt) {
        self.newest.insert(receipt.request_id, receipt);
    }

    pub fn get(&self, request_id: RequestId) -> Option<Receipt> {
        let older = self.in_images.iter().rev().map(|receipts| &**receipts);
        [&self.newest].into_iter().chain(older).find_map(|some| some.get(&request_id)).copied()
    }

    /// All of them, oldest first, for an image.
    pub fn freeze(&mut self) -> Vec<Arc<ReceiptsById>> {
        if !self.newest.is_empty() {
            self.in_images.push(std::mem::take(&mut self.newest).into());
        }
        self.in_images.clone()
    }

    /// Drops those of the last image, which are in a file now.
    pub fn note_saved(&mut self) {
        self.in_images.clear();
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

    pub fn popped(&self, request_id: RequestId) -> Option<&Event> {
        self.popped.iter().rfind(|(id, _)| *id == request_id).map(|(_, event)| event)
    }
}
