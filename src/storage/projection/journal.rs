//! What the overlay remembers of the latest writes, so that the change feed can find them.

use imbl::Vector;

use crate::{
    SessionKey,
    model::{Sequence, feed::Topic},
    storage::stored::Marker,
};

/// Both of its lists are in the order of the writes, and share their memory with their clones.
#[derive(Clone, Default)]
pub(super) struct Journal {
    /// Those that the catalog does not have yet.
    markers: Vector<(Topic, Marker)>,
    /// The keys of the latest records.
    keys: Vector<(Sequence, SessionKey)>,
    /// It has the key of every write after this one.
    has_keys_after: Sequence,
}

impl Journal {
    pub fn starting_after(write: Sequence) -> Self {
        Self { has_keys_after: write, ..Self::default() }
    }

    pub fn note_write(&mut self, write: Sequence, key: SessionKey, most_keys: usize) {
        self.keys.push_back((write, key));
        if self.keys.len() > most_keys {
            self.has_keys_after = self.keys.pop_front().map_or(write, |(dropped, _)| dropped);
        }
    }

    /// The keys of the writes after `write`, unless some have been dropped.
    pub fn keys_after(&self, write: Sequence) -> Option<impl Iterator<Item = &SessionKey>> {
        let later = self.keys.iter().rev().take_while(move |(sequence, _)| *sequence > write);
        (write >= self.has_keys_after).then(|| later.map(|(_, key)| key))
    }

    pub fn add_marker(&mut self, topic: Topic, marker: Marker) {
        self.markers.push_back((topic, marker));
    }

    /// The newest first.
    pub fn markers(&self) -> impl Iterator<Item = &(Topic, Marker)> {
        self.markers.iter().rev()
    }

    /// Drops the markers of the writes up to `write`.
    pub fn note_saved(&mut self, write: Sequence) {
        let unsaved_count =
            self.markers().take_while(|(_, marker)| marker.sequence > write).count();
        self.markers = self.markers.skip(self.markers.len() - unsaved_count);
    }
}
