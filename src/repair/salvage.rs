//! Builds the projections from whatever can still be read.

use std::sync::Arc;

use crate::{
    Error, Result, SessionKey, Ttl, codec,
    error::Malformed,
    files::{Dir, FileKind},
    history::Shelf,
    log::{self, Place, Segment},
    model::KeyRef,
    pack::Pack,
    projection::{Head, Projections, Record, Step, Stored},
    snapshot::{self, Snapshot},
};

pub(super) fn read(dir: &Dir, losses: &mut Vec<String>) -> Result<(Projections, Shelf)> {
    let Snapshot { manifest, mut projections, .. } = best_snapshot(dir, losses)?;
    let mut shelf = Shelf::new(16 << 20);
    for &reference in &manifest.packs {
        shelf.packs.insert(reference.number, Arc::new(Pack::open(dir, reference)?));
    }
    for number in dir.numbers(FileKind::Segment)? {
        let file = dir.open(FileKind::Segment.numbered(number), false)?;
        shelf.segments.insert(number, Arc::new(Segment::unmapped(file, number)));
    }
    let mut gaps = Vec::new();
    let apply = |record: &[u8], place| mend(&mut projections, &shelf, record, place, &mut gaps);
    losses.extend(log::salvage(dir, manifest.first_segment, apply)?);
    losses.extend(gaps);
    Ok((projections, shelf))
}

/// The snapshot that opening would use, or else what is left of the newest one.
fn best_snapshot(dir: &Dir, losses: &mut Vec<String>) -> Result<Snapshot> {
    match snapshot::newest_good(dir, &mut Vec::new()) {
        Err(Error::Corrupt { .. }) => {}
        result => return result,
    }
    for number in dir.numbers(FileKind::Snapshot)?.into_iter().rev() {
        let on_damage = |error| {
            losses.push(format!("{error}: the sessions and shared state listed there are lost"));
            Ok(())
        };
        match snapshot::read_around(dir, number, on_damage) {
            Err(error @ Error::Corrupt { .. }) => {
                losses.push(format!("{error}: the snapshot is lost"))
            }
            result => return result,
        }
    }
    snapshot::read(dir, 0)
}

/// Applies a record, first making up for any lost records that it rests on.
fn mend(
    projections: &mut Projections,
    shelf: &Shelf,
    bytes: &[u8],
    place: Place,
    gaps: &mut Vec<String>,
) -> Result<(), Malformed> {
    let mut record: Record<'_> = codec::decode(bytes)?;
    let key = SessionKey::from(record.key);
    // A fork rests on its source, and any other record on its own session.
    let basis_key = match record.steps.first() {
        Some(Step::Fork { source_id, .. }) => KeyRef { id: source_id, ..record.key }.into(),
        _ => key.clone(),
    };
    if let Some((incarnation, position)) = record.basis {
        let known = projections.session(&basis_key).filter(|s| s.incarnation() == incarnation);
        let mut stored = known.map(|stored| Stored::clone(stored)).unwrap_or_else(|| {
            gaps.push(format!("{basis_key} lost its beginning"));
            Stored::new(basis_key.clone(), Head::new(incarnation, 0, record.time, Ttl::Default))
        });
        if stored.facts.head.position < position {
            let first = stored.facts.head.position + 1;
            gaps.push(format!(
                "{basis_key} lost what was written at positions {first} to {position}"
            ));
            stored.facts.head.position = position;
        }
        for step in &mut record.steps {
            if let Step::Cut { entry_count, last_position, .. } = step {
                *entry_count =
                    shelf.count_through(&stored.history, *last_position).unwrap_or(*entry_count);
            }
        }
        projections.insert(stored);
    }
    if projections.apply_decoded(record, bytes, place).is_err() {
        gaps.push(format!("{key} lost a put that replaced or created it"));
    }
    Ok(())
}
