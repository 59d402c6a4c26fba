//! Writes salvaged sessions as one pack and one snapshot.

use std::sync::Arc;

use super::Repaired;
use crate::{
    Error, Result, State,
    files::Dir,
    history::Shelf,
    log::FIRST_SEGMENT,
    model::{Entry, Kind},
    pack::PackWriter,
    projection::{Extent, History, Image, Stored},
    snapshot::{self, Manifest},
};

/// More incarnations than the lost records can have given out.
const INCARNATION_LEAP: u64 = 1 << 32;

pub(super) fn write(
    dir: &Dir,
    mut image: Image,
    shelf: &Shelf,
    repaired: &mut Repaired,
) -> Result<()> {
    image.sort();
    image.globals.last_incarnation += INCARNATION_LEAP;
    let mut pack = PackWriter::create(dir, 1)?;
    for stored in &mut image.sessions {
        let mut copy =
            Copy { pack: &mut pack, extents: Vec::new(), state: State::new(), event_count: 0 };
        if let Some((count, error)) = copy.intact_entries(stored, shelf)? {
            repaired.losses.push(format!(
                "{} lost {count} of its {} entries: {error}",
                stored.key,
                stored.history.len()
            ));
        }
        let mut facts = stored.facts;
        // The state is known even where the entries that built it are not.
        let built = copy.state.clone();
        let changes = built.changes_to(&stored.state);
        if !changes.is_empty() {
            facts.head.push(Kind::Patch);
            copy.push(
                &Entry::of_state(Kind::Patch, facts.head.touched, changes),
                facts.head.position,
            )?;
        }
        image.globals.last_incarnation += 1;
        facts.head.version.incarnation = image.globals.last_incarnation;
        (facts.family, facts.event_count) = (image.globals.last_incarnation, copy.event_count);
        repaired.sessions += 1;
        repaired.events += facts.event_count;
        *stored = Arc::new(Stored {
            facts,
            history: History::packed(copy.extents),
            ..Stored::clone(stored)
        });
    }
    let manifest =
        Manifest { number: 1, first_segment: FIRST_SEGMENT, packs: vec![pack.finish()?] };
    snapshot::draft(dir, &manifest, &image, |stored| &stored.history.extents)?;
    snapshot::publish(dir, manifest.number)
}

struct Copy<'a> {
    pack: &'a mut PackWriter,
    extents: Vec<Extent>,
    state: State,
    event_count: u64,
}

impl Copy<'_> {
    /// Copies the entries that can be read. Returns how many cannot, and the first reason.
    fn intact_entries(&mut self, stored: &Stored, shelf: &Shelf) -> Result<Option<(u64, Error)>> {
        let (mut lost_count, mut first_error) = (stored.history.len(), None);
        for slot in shelf.slots(&stored.history, 0..stored.history.len()) {
            match slot.and_then(|slot| Ok((shelf.load(&slot)?, slot.row.position))) {
                Ok((entry, position)) => {
                    self.push(&entry, position)?;
                    lost_count -= 1;
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Ok(first_error.map(|error| (lost_count, error)))
    }

    fn push(&mut self, entry: &Entry, position: u64) -> Result<()> {
        let envelope = entry.envelope();
        envelope.apply_own(&mut self.state);
        self.event_count += u64::from(envelope.kind.is_event());
        let row = envelope.row(position, entry.bytes().len());
        self.pack.push(row, entry.bytes())?.push_onto(&mut self.extents);
        Ok(())
    }
}
