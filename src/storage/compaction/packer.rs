//! Gives entries and states the form in which packs and the catalog hold them.

use hashbrown::HashMap;

use super::{Work, pack_output::PackOutput, pieces::PieceWriter};
use crate::{
    Result, State,
    files::{
        pack::{Content, Extent, PackRef},
        tree::RowChange,
    },
    model::{EntrySummary, Envelope, codec},
    storage::{
        catalog::{StoredKeys, StoredState, StoredValue},
        piece::{LargeEntry, LargeValue, PieceNamer},
        stored::OwnerRef,
    },
};

pub(in crate::storage) struct Packer<'a> {
    entries: PackOutput<'a>,
    pieces: PieceWriter<'a>,
    large_value_bytes: usize,
    /// The large states and values that it has stored, by their owner and their address in memory.
    /// Forks share that memory, so each is cut up once. The image keeps every address in use.
    stored: HashMap<(PieceNamer, usize), LargeValue>,
}

impl<'a> Packer<'a> {
    pub fn new(work: &'a Work<'a>) -> Self {
        Self {
            entries: PackOutput::new(work),
            pieces: PieceWriter::new(work),
            large_value_bytes: work.sizes.large_value_bytes,
            stored: HashMap::new(),
        }
    }

    /// Adds an entry of one of this user's sessions, and returns its slot.
    pub fn push_entry(
        &mut self,
        user: OwnerRef<'_>,
        summary: EntrySummary,
        entry: &[u8],
    ) -> Result<Extent> {
        let large_parts = self.large_parts_of(entry);
        if large_parts.is_empty() {
            return self.entries.push(Content::Entry(summary), entry);
        }
        let owner = PieceNamer::of(user);
        let (mut values, mut rest, mut copied_bytes) = (Vec::new(), Vec::new(), 0);
        for part in large_parts {
            let start = part.as_ptr().addr() - entry.as_ptr().addr();
            rest.extend_from_slice(&entry[copied_bytes..start]);
            values.push((rest.len() as u32, self.pieces.store(owner, part)?));
            copied_bytes = start + part.len();
        }
        rest.extend_from_slice(&entry[copied_bytes..]);
        self.entries
            .push(Content::LargeEntry(summary), &LargeEntry { values, rest: &rest }.encode())
    }

    /// The large ones among the values of its delta and its payload.
    fn large_parts_of<'e>(&self, entry: &'e [u8]) -> Vec<&'e [u8]> {
        let is_large = |part: &&[u8]| part.len() >= self.large_value_bytes;
        let Some(Ok((envelope, payload))) = is_large(&entry).then(|| Envelope::split(entry)) else {
            return Vec::new();
        };
        let values = envelope.delta.iter().filter_map(|change| change.value).map(str::as_bytes);
        values.chain([payload]).filter(is_large).collect()
    }

    /// Adds an entry as another pack holds it.
    pub fn push_stored(&mut self, content: Content, bytes: &[u8]) -> Result<Extent> {
        self.entries.push(content, bytes)
    }

    pub fn end_session(&mut self) -> Result<()> {
        self.entries.end_run()
    }

    /// A state as a row holds it. Its large values, or all of it, are stored as pieces.
    pub fn store_state<'s>(
        &mut self,
        owner: OwnerRef<'_>,
        state: &'s State,
    ) -> Result<StoredState<'s>> {
        if state.size_bytes() < self.large_value_bytes {
            let keys = state.iter().map(|(key, value)| (key, StoredValue::Small(value.as_str())));
            return Ok(StoredState::Small(keys.collect()));
        }
        let owner = PieceNamer::of(owner);
        if let Some(large) = self.stored.get(&(owner, state.identity())) {
            return Ok(StoredState::Large(*large));
        }
        let keys =
            state.iter().map(|(key, value)| Ok((key, self.store_value(owner, value.as_str())?)));
        let keys: StoredKeys<'_> = keys.collect::<Result<_>>()?;
        let encoded = codec::to_vec(&keys);
        if encoded.len() < self.large_value_bytes {
            return Ok(StoredState::Small(keys));
        }
        self.store_once(owner, state.identity(), &encoded).map(StoredState::Large)
    }

    fn store_value<'s>(&mut self, owner: PieceNamer, text: &'s str) -> Result<StoredValue<'s>> {
        if text.len() < self.large_value_bytes {
            return Ok(StoredValue::Small(text));
        }
        self.store_once(owner, text.as_ptr().addr(), text.as_bytes()).map(StoredValue::Large)
    }

    fn store_once(
        &mut self,
        owner: PieceNamer,
        address: usize,
        bytes: &[u8],
    ) -> Result<LargeValue> {
        if let Some(large) = self.stored.get(&(owner, address)) {
            return Ok(*large);
        }
        let large = self.pieces.store(owner, bytes)?;
        self.stored.insert((owner, address), large);
        Ok(large)
    }

    /// Syncs the new packs, and returns them with the catalog's rows for their pieces.
    pub(super) fn finish(self) -> Result<(Vec<PackRef>, Vec<RowChange>)> {
        let (mut packs, rows) = self.pieces.finish()?;
        packs.extend(self.entries.finish()?);
        packs.sort_unstable_by_key(|pack| pack.number);
        Ok((packs, rows))
    }
}
