//! Lets the events of one read share the parts that their large state values have in common.
//!
//! Many agents write a whole list to state at every event, one item longer each time. With a copy of
//! it in each event, reading their session would take memory by the square of its length.

use bytes::Bytes;
use hashbrown::HashSet;

use super::Entry;
use crate::primitives::split_by_content;

/// A value of this size is worth sharing.
const LARGE_VALUE_BYTES: usize = 16 << 10;
const PART_BYTES: usize = 2 << 10;

/// The large values that have been taken out of an entry, each of which has left an empty text.
pub(crate) struct SharedValues {
    /// The parts of each, in the order of the delta.
    values: Vec<Vec<Bytes>>,
    /// The size of the entry with them.
    pub entry_bytes: usize,
}

/// The parts that one read has met.
#[derive(Default)]
pub(crate) struct ValueParts(HashSet<Bytes>);

impl ValueParts {
    /// The entry without its large values, and those. `None` if it has none.
    pub(super) fn take_values(&mut self, entry: &Entry) -> Option<(Entry, SharedValues)> {
        let entry_bytes = entry.bytes().len();
        if entry_bytes - entry.payload().len() < LARGE_VALUE_BYTES {
            return None;
        }
        let (mut envelope, mut values) = (entry.envelope(), Vec::new());
        for value in envelope.delta.iter_mut().filter_map(|change| change.value.as_mut()) {
            if value.len() >= LARGE_VALUE_BYTES {
                let parts = split_by_content(std::mem::take(value).as_bytes(), PART_BYTES);
                let shared = |part| self.0.get_or_insert_with(part, Bytes::copy_from_slice).clone();
                values.push(parts.map(shared).collect());
            }
        }
        let has_values = !values.is_empty();
        has_values
            .then(|| (Entry::new(envelope, entry.payload()), SharedValues { values, entry_bytes }))
    }
}

impl SharedValues {
    /// The entry that they were taken from.
    pub(super) fn put_back(&self, entry: &Entry) -> Entry {
        let joined: Vec<Vec<u8>> = self.values.iter().map(|parts| parts.concat()).collect();
        let texts =
            joined.iter().map(|bytes| str::from_utf8(bytes).expect("it was cut from a text"));
        let mut envelope = entry.envelope();
        let emptied = envelope.delta.iter_mut().filter(|change| change.value == Some(""));
        emptied.zip(texts).for_each(|(change, text)| change.value = Some(text));
        Entry::new(envelope, entry.payload())
    }
}
