//! Builds the projections from whatever can still be read.

use super::catalog;
use crate::{
    Error, Result, SessionKey, Ttl,
    files::{
        Dir, SegmentNumber, SnapshotNumber,
        log::{self, LogAddress, RecordError},
    },
    model::{KeyRef, Position, Sizes, codec},
    storage::{
        history::FileSet,
        manifest::Manifest,
        projection::{Projections, Record, Step},
        snapshot::{self, Snapshot},
        stored::{Basis, SessionHead, StoredSession},
    },
};

const CACHE_BYTES: usize = 48 << 20;

/// The projections hold every session, and have no catalog behind them.
pub(super) fn read(dir: &Dir, losses: &mut Vec<String>) -> Result<(Projections, FileSet)> {
    let Start { manifest, mut projections, mut files, losses: start_losses } = best_start(dir)?;
    losses.extend(start_losses);
    files.open_segments(dir, dir.numbers::<SegmentNumber>()?)?;
    let mut gaps = Vec::new();
    let apply = |record: &[u8], address| {
        apply_despite_gaps(&mut projections, &files, record, address, &mut gaps)
    };
    losses.extend(log::salvage(dir, manifest.first_segment, apply)?);
    losses.extend(gaps);
    Ok((projections, files))
}

/// What is left of a snapshot and its catalog.
struct Start {
    manifest: Manifest,
    projections: Projections,
    files: FileSet,
    losses: Vec<String>,
}

impl Start {
    fn read(dir: &Dir, number: SnapshotNumber) -> Result<Self> {
        let mut losses = Vec::new();
        let on_loss = |error| {
            losses.push(format!("{error}: the sessions and shared state listed there are lost"))
        };
        let Snapshot { manifest, mut projections, .. } = match number {
            SnapshotNumber::EMPTY_STORE => snapshot::read(dir, number, Sizes::default())?,
            _ => snapshot::salvage(dir, number, on_loss)?,
        };
        let files = FileSet::new(CACHE_BYTES).of_snapshot(dir, &manifest)?;
        losses.extend(catalog::load(&manifest, &files, &mut projections));
        Ok(Self { manifest, projections, files, losses })
    }
}

/// The newest snapshot that is whole and has its log, or else what is left of the newest one.
fn best_start(dir: &Dir) -> Result<Start> {
    let segments = dir.numbers::<SegmentNumber>()?;
    let (mut newest, mut lost_snapshots) = (None, Vec::new());
    for number in
        dir.numbers::<SnapshotNumber>()?.into_iter().rev().chain([SnapshotNumber::EMPTY_STORE])
    {
        match Start::read(dir, number) {
            Ok(start) if start.losses.is_empty() && start.manifest.is_followed_by(&segments) => {
                return Ok(start);
            }
            Ok(mut start) => {
                start.losses.splice(..0, std::mem::take(&mut lost_snapshots));
                newest.get_or_insert(start);
            }
            Err(error @ Error::Corrupt { .. }) => {
                lost_snapshots.push(format!("{error}: the snapshot is lost"))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(newest.expect("the empty store can always be read"))
}

/// Applies a record, first making up for any lost records that it rests on.
fn apply_despite_gaps(
    projections: &mut Projections,
    files: &FileSet,
    bytes: &[u8],
    address: LogAddress,
    gaps: &mut Vec<String>,
) -> Result<(), RecordError> {
    let mut record: Record<'_> = codec::decode(bytes)?;
    let key = SessionKey::from(record.key);
    // A fork rests on its source, and any other record on its own session.
    let basis_key = match record.steps.first() {
        Some(Step::Fork { source_id, .. }) => KeyRef { id: source_id, ..record.key }.into(),
        _ => key.clone(),
    };
    if let Some(Basis { incarnation, position }) = record.basis {
        let known = projections.session(&basis_key).filter(|s| s.incarnation() == incarnation);
        let mut stored = known.map(|stored| StoredSession::clone(stored)).unwrap_or_else(|| {
            gaps.push(format!("{basis_key} lost its beginning"));
            let touched = projections.store_meta.unshifted(record.time);
            let head = SessionHead::new(incarnation, Position::START, touched, Ttl::Default);
            StoredSession::new(basis_key.clone(), head, record.time)
        });
        if stored.meta.head.position < position {
            let first = stored.meta.head.position.next();
            gaps.push(format!(
                "{basis_key} lost what was written at positions {first} to {position}"
            ));
            stored.meta.head.position = position;
        }
        for step in &mut record.steps {
            if let Step::Cut { entry_count, last_position, .. } = step {
                *entry_count =
                    files.count_through(&stored.history, *last_position).unwrap_or(*entry_count);
            }
        }
        projections.insert(stored);
    }
    projections.load_for(&record, &FileSet::new(0))?;
    if projections.apply_decoded(record, bytes, address).is_err() {
        gaps.push(format!("{key} lost a put that replaced or created it"));
    }
    Ok(())
}
