//! Writes salvaged sessions as a new store's packs, catalog and snapshot.

use std::sync::Arc;

use hashbrown::HashMap;

use super::Repaired;
use crate::{
    Error, Result, State,
    files::{Dir, SegmentNumber, SnapshotNumber, pack::Extent},
    model::{Entry, EntryKind, Position, WriteMark, feed::RunId},
    primitives::Signal,
    storage::{
        compaction::{
            CompactionKind, KeptMarkers, NewFiles, Pace, Pass, Work,
            checkpoint::{self, Written},
            packer::Packer,
        },
        history::FileSet,
        manifest::Manifest,
        projection::Projections,
        snapshot,
        stored::{History, OwnerRef, Runs, StoreMeta, StoredSession},
    },
};

/// More incarnations than the lost records can have given out.
const INCARNATION_LEAP: u64 = 1 << 32;

/// `salvaged` holds every session, and `files` their entries.
pub(super) fn write(
    dir: &Dir,
    mut salvaged: Projections,
    files: Arc<FileSet>,
    repaired: &mut Repaired,
) -> Result<()> {
    let (sizes, signal) = (salvaged.sizes, Signal::default());
    let work = Work {
        previous: &Manifest::empty(),
        files: &FileSet::new(0),
        new_files: &NewFiles::new(dir.clone()),
        sizes,
        pass: Pass {
            kind: CompactionKind::Full,
            free_bytes: 0,
            pack_bytes: sizes.pack_bytes,
            is_tight: false,
            avoids_erasing: false,
            kept_markers: KeptMarkers::NONE,
        },
        pace: &Pace::new(&signal, true, &|_| {}),
    };
    let mut packer = Packer::new(&work);
    salvaged.store_meta.last_incarnation.0 += INCARNATION_LEAP;
    // No reader of the change feed can go on, since nobody knows which changes are lost.
    let StoreMeta { last_incarnation, last_sequence, .. } = salvaged.store_meta;
    salvaged.store_meta.runs = Runs::replacing_all(RunId::of((last_incarnation, last_sequence)));
    let (damaged, _) = salvaged.freeze(files.clone()).into_image();
    for stored in damaged.sessions.into_iter().filter_map(|(_, stored)| stored) {
        let mut copy = copy_session(&stored, &files, &mut packer, &mut repaired.losses)?;
        let incarnation = salvaged.store_meta.last_incarnation.next();
        salvaged.store_meta.last_incarnation = incarnation;
        copy.meta.head.incarnation = incarnation;
        copy.meta.family = incarnation;
        copy.meta.first_write = last_sequence;
        copy.meta.last_write = last_sequence;
        repaired.sessions += 1;
        repaired.events += copy.meta.event_count;
        salvaged.insert(copy);
    }
    let (image, _) = salvaged.freeze(files).into_image();
    let Written { manifest, .. } =
        checkpoint::write(&work, &image, packer, &HashMap::new(), SegmentNumber::FIRST)?;
    let manifest = Manifest { number: SnapshotNumber::EMPTY_STORE.next(), ..manifest };
    snapshot::write_draft(dir, &manifest)?;
    snapshot::publish(dir, manifest.number)
}

/// Copies the entries that can be read, and returns the session that has them.
fn copy_session(
    stored: &StoredSession,
    files: &FileSet,
    packer: &mut Packer<'_>,
    losses: &mut Vec<String>,
) -> Result<StoredSession> {
    let user = OwnerRef::user_of(stored.key.parts());
    let mut copy =
        SessionCopy { packer, user, extents: Vec::new(), state: State::new(), event_count: 0 };
    if let Some((count, error)) = copy.intact_entries(stored, files)? {
        let (key, entry_count) = (&stored.key, stored.history.len());
        losses.push(format!("{key} lost {count} of its {entry_count} entries: {error}"));
    }
    let mut meta = stored.meta;
    // The state is known even where the entries that built it are not.
    let built = copy.state.clone();
    let changes = built.changes_to(&stored.state);
    if !changes.is_empty() {
        meta.head.push(EntryKind::Patch);
        let patch = Entry::of_state(EntryKind::Patch, meta.head.touched, changes);
        copy.push(&patch, meta.head.position, WriteMark::UNKNOWN)?;
    }
    copy.packer.end_session()?;
    meta.event_count = copy.event_count;
    meta.shared_entry_count = 0;
    Ok(StoredSession { meta, history: History::packed(copy.extents), ..stored.clone() })
}

struct SessionCopy<'a, 'b> {
    packer: &'a mut Packer<'b>,
    user: OwnerRef<'a>,
    extents: Vec<Extent>,
    state: State,
    event_count: u64,
}

impl SessionCopy<'_, '_> {
    /// Copies the entries that can be read. Returns how many cannot, and the first reason.
    fn intact_entries(
        &mut self,
        stored: &StoredSession,
        files: &FileSet,
    ) -> Result<Option<(u64, Error)>> {
        let (mut lost_count, mut first_error) = (stored.history.len(), None);
        for found in files.entries(&stored.history, 0..stored.history.len()) {
            match found.and_then(|found| Ok((files.load(&found)?, found.summary))) {
                Ok((entry, summary)) => {
                    self.push(&entry, summary.position, summary.written)?;
                    lost_count -= 1;
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Ok(first_error.map(|error| (lost_count, error)))
    }

    fn push(&mut self, entry: &Entry, position: Position, written: WriteMark) -> Result<()> {
        let envelope = entry.envelope();
        envelope.apply_own(&mut self.state);
        self.event_count += u64::from(envelope.kind.is_event());
        let summary = envelope.summary(position, entry.bytes().len(), written);
        self.packer.push_entry(self.user, summary, entry.bytes())?.push_onto(&mut self.extents);
        Ok(())
    }
}
