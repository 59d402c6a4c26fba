//! Reads everything back: each file by its checksums, and each session against its history.

use hashbrown::HashSet;

use super::Engine;
use crate::{
    Result, State, files::FileKind, history::Shelf, log, op::Verified, pack::Pack,
    projection::Stored, snapshot,
};

impl Engine {
    pub(super) fn verify(&self) -> Result<Verified> {
        // No file is removed while this is held.
        let _no_compaction = self.compactor.lock();
        let (mut image, shelf) =
            self.read().map(|live| (live.projections.image(), live.shelf.for_scan()))?;
        image.sort();
        let mut verified = Verified::default();
        let mut note =
            |checked: Result<()>| verified.problems.extend(checked.err().map(|e| e.to_string()));

        // The older snapshot is the way back from a damaged newest one, so it must work as well.
        let snapshots = self.dir.numbers(FileKind::Snapshot)?;
        let has_whole_log =
            snapshot::Manifest::EMPTY.is_followed_by(&self.dir.numbers(FileKind::Segment)?);
        let kept = [0].iter().filter(|_| has_whole_log).chain(&snapshots).rev().take(2);
        let mut packs = HashSet::new();
        kept.for_each(|number| note(self.check_recovery_from(*number, &mut packs)));

        for stored in &image.sessions {
            verified.sessions += 1;
            verified.events += stored.facts.event_count;
            let problem =
                check_session(stored, &shelf).unwrap_or_else(|error| Some(error.to_string()));
            verified.problems.extend(problem.map(|problem| format!("{}: {problem}", stored.key)));
        }
        verified.problems.dedup();
        verified.files =
            self.dir.list()?.iter().filter(|name| name.kind != FileKind::Spare).count() as u64;
        Ok(verified)
    }

    /// Checks a snapshot, the log after it, and those of its packs that are not yet in `checked`.
    fn check_recovery_from(&self, number: u64, checked: &mut HashSet<u64>) -> Result<()> {
        let snapshot::Snapshot { manifest, mut projections, .. } =
            snapshot::read(&self.dir, number)?;
        let apply = |record: &[u8], place| projections.apply(record, place);
        // The segment that is being written cannot be read to its end, so it is sealed first. If the
        // disk has no room for the next one, writes wait instead.
        let mut committer = self.committer.lock();
        match committer.as_mut().map(|committer| committer.seal(self)) {
            Some(Ok(end)) => {
                drop(committer);
                log::replay_sealed(&self.dir, manifest.first_segment..end, apply)?;
            }
            Some(Err(_)) | None => {
                log::replay(&self.dir, manifest.first_segment, apply)?;
                drop(committer);
            }
        }
        for reference in manifest.packs.into_iter().filter(|pack| checked.insert(pack.number)) {
            let pack = Pack::open(&self.dir, reference)?;
            for block in pack.blocks()? {
                pack.rows(block)?;
                pack.entries(block)?;
            }
        }
        Ok(())
    }
}

/// How a session contradicts its own history, if it does.
fn check_session(stored: &Stored, shelf: &Shelf) -> Result<Option<String>> {
    let (mut state, mut ids, mut position) = (State::new(), HashSet::new(), 0);
    for slot in shelf.slots(&stored.history, 0..stored.history.len()) {
        let slot = slot?;
        let entry = shelf.load(&slot)?;
        let envelope = entry.envelope();
        envelope.apply_own(&mut state);
        if envelope.row(slot.row.position, entry.bytes().len()) != slot.row {
            return Ok(Some(format!(
                "the entry at position {} contradicts its row",
                slot.row.position
            )));
        }
        if slot.row.position < envelope.kind.position_after(position) {
            return Ok(Some(format!("position {} is out of order", slot.row.position)));
        }
        if envelope.kind.is_event() && !ids.insert(envelope.id.to_owned()) {
            return Ok(Some(format!("the event id {:?} is there twice", envelope.id)));
        }
        position = slot.row.position;
    }
    let facts = &stored.facts;
    let problem = if ids.len() as u64 != facts.event_count || position > facts.head.position {
        "its counts contradict its history"
    } else if !state.iter().eq(stored.state.iter()) {
        "its state is not what its history builds"
    } else {
        return Ok(None);
    };
    Ok(Some(problem.into()))
}
