//! Writes salvaged sessions as one pack and one snapshot.

use std::sync::Arc;

use super::Repaired;
use crate::{
    Error, Result, State,
    files::{
        Dir, PackNumber, SegmentNumber, SnapshotNumber,
        pack::{Extent, PackWriter},
    },
    model::{Entry, EntryKind, Position},
    storage::{
        history::FileSet,
        projection::{History, Image, StoredSession},
        snapshot::{self, Manifest},
    },
};

/// More incarnations than the lost records can have given out.
const INCARNATION_LEAP: u64 = 1 << 32;

pub(super) fn write(
    dir: &Dir,
    mut image: Image,
    files: &FileSet,
    repaired: &mut Repaired,
) -> Result<()> {
    image.sort();
    image.store_meta.last_incarnation.0 += INCARNATION_LEAP;
    let mut pack = PackWriter::create(dir, PackNumber::FIRST, image.sizes.block_bytes)?;
    for stored in &mut image.sessions {
        let mut copy = SessionCopy {
            pack: &mut pack,
            extents: Vec::new(),
            state: State::new(),
            event_count: 0,
        };
        if let Some((count, error)) = copy.intact_entries(stored, files)? {
            repaired.losses.push(format!(
                "{} lost {count} of its {} entries: {error}",
                stored.key,
                stored.history.len()
            ));
        }
        let mut meta = stored.meta;
        // The state is known even where the entries that built it are not.
        let built = copy.state.clone();
        let changes = built.changes_to(&stored.state);
        if !changes.is_empty() {
            meta.head.push(EntryKind::Patch);
            copy.push(
                &Entry::of_state(EntryKind::Patch, meta.head.touched, changes),
                meta.head.position,
            )?;
        }
        let incarnation = image.store_meta.last_incarnation.next();
        image.store_meta.last_incarnation = incarnation;
        meta.head.incarnation = incarnation;
        meta.family = incarnation;
        meta.event_count = copy.event_count;
        repaired.sessions += 1;
        repaired.events += meta.event_count;
        *stored = Arc::new(StoredSession {
            meta,
            history: History::packed(copy.extents),
            ..StoredSession::clone(stored)
        });
    }
    let manifest = Manifest {
        number: SnapshotNumber::FIRST,
        first_segment: SegmentNumber::FIRST,
        packs: vec![pack.finish()?],
    };
    snapshot::write_draft(dir, &manifest, &image, |stored| &stored.history.extents)?;
    snapshot::publish(dir, manifest.number)
}

struct SessionCopy<'a> {
    pack: &'a mut PackWriter,
    extents: Vec<Extent>,
    state: State,
    event_count: u64,
}

impl SessionCopy<'_> {
    /// Copies the entries that can be read. Returns how many cannot, and the first reason.
    fn intact_entries(
        &mut self,
        stored: &StoredSession,
        files: &FileSet,
    ) -> Result<Option<(u64, Error)>> {
        let (mut lost_count, mut first_error) = (stored.history.len(), None);
        for found in files.entries(&stored.history, 0..stored.history.len()) {
            match found.and_then(|found| Ok((files.load(&found)?, found.summary.position))) {
                Ok((entry, position)) => {
                    self.push(&entry, position)?;
                    lost_count -= 1;
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Ok(first_error.map(|error| (lost_count, error)))
    }

    fn push(&mut self, entry: &Entry, position: Position) -> Result<()> {
        let envelope = entry.envelope();
        envelope.apply_own(&mut self.state);
        self.event_count += u64::from(envelope.kind.is_event());
        let summary = envelope.summary(position, entry.bytes().len());
        self.pack.push(summary, entry.bytes())?.push_onto(&mut self.extents);
        Ok(())
    }
}
