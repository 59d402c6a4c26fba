//! Builds the projections from whatever can still be read.

use crate::{
    Error, Result, SessionKey, Ttl,
    files::{
        Dir, SegmentNumber, SnapshotNumber,
        log::{self, LogAddress},
    },
    model::{KeyRef, Malformed, Position, Sizes, codec},
    storage::{
        history::FileSet,
        projection::{Basis, Projections, Record, SessionHead, Step, StoredSession},
        snapshot::{self, Snapshot},
    },
};

const CACHE_BYTES: usize = 16 << 20;

pub(super) fn read(dir: &Dir, losses: &mut Vec<String>) -> Result<(Projections, FileSet)> {
    let Snapshot { manifest, mut projections, .. } = best_snapshot(dir, losses)?;
    let files = FileSet::open(dir, &manifest.packs, dir.numbers::<SegmentNumber>()?, CACHE_BYTES)?;
    let mut gaps = Vec::new();
    let apply = |record: &[u8], address| {
        apply_despite_gaps(&mut projections, &files, record, address, &mut gaps)
    };
    losses.extend(log::salvage(dir, manifest.first_segment, apply)?);
    losses.extend(gaps);
    Ok((projections, files))
}

/// The snapshot that opening would use, or else what is left of the newest one.
fn best_snapshot(dir: &Dir, losses: &mut Vec<String>) -> Result<Snapshot> {
    let sizes = Sizes::default();
    match snapshot::newest_good(dir, sizes, &mut Vec::new()) {
        Err(Error::Corrupt { .. }) => {}
        result => return result,
    }
    for number in dir.numbers::<SnapshotNumber>()?.into_iter().rev() {
        let on_damage = |error| {
            losses.push(format!("{error}: the sessions and shared state listed there are lost"));
            Ok(())
        };
        match snapshot::read_despite_damage(dir, number, sizes, on_damage) {
            Err(error @ Error::Corrupt { .. }) => {
                losses.push(format!("{error}: the snapshot is lost"))
            }
            result => return result,
        }
    }
    snapshot::read(dir, SnapshotNumber::EMPTY_STORE, sizes)
}

/// Applies a record, first making up for any lost records that it rests on.
fn apply_despite_gaps(
    projections: &mut Projections,
    files: &FileSet,
    bytes: &[u8],
    address: LogAddress,
    gaps: &mut Vec<String>,
) -> Result<(), Malformed> {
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
            StoredSession::new(
                basis_key.clone(),
                SessionHead::new(incarnation, Position::START, record.time, Ttl::Default),
            )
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
    if projections.apply_decoded(record, bytes, address).is_err() {
        gaps.push(format!("{key} lost a put that replaced or created it"));
    }
    Ok(())
}
