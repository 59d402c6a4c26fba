//! Reads everything back: each file by its checksums, and each session against its history.

use hashbrown::HashSet;

use super::{commit::Writer, compactions::Compactions, live::LiveState};
use crate::{
    Result, Verified,
    files::{Dir, FileKind, PackNumber, SegmentNumber, SnapshotNumber, log, pack::Pack},
    model::Sizes,
    storage::snapshot::{self, Manifest, Snapshot},
};

pub(super) fn verify(
    dir: &Dir,
    live: &LiveState,
    writer: &Writer,
    compactions: &Compactions,
) -> Result<Verified> {
    let _no_compaction = compactions.pause();
    let (mut image, files) =
        live.read().map(|live| (live.projections.image(), live.files.for_scan()))?;
    image.sort();
    let mut verified = Verified::default();

    // The older snapshot is the way back from a damaged newest one, so it must work as well.
    let mut snapshots = dir.numbers::<SnapshotNumber>()?;
    if Manifest::EMPTY.is_followed_by(&dir.numbers::<SegmentNumber>()?) {
        snapshots.insert(0, SnapshotNumber::EMPTY_STORE);
    }
    let mut checked_packs = HashSet::new();
    for number in snapshots.into_iter().rev().take(2) {
        if let Err(problem) = check_recovery_from(dir, writer, number, &mut checked_packs) {
            verified.problems.push(problem.to_string());
        }
    }

    for stored in &image.sessions {
        verified.sessions += 1;
        verified.events += stored.meta.event_count;
        let problem =
            files.find_contradiction(stored).unwrap_or_else(|error| Some(error.to_string()));
        verified.problems.extend(problem.map(|problem| format!("{}: {problem}", stored.key)));
    }
    verified.problems.dedup();
    verified.files = dir.list()?.iter().filter(|name| name.kind != FileKind::Spare).count() as u64;
    Ok(verified)
}

/// Checks a snapshot, the log after it, and those of its packs that are not yet in `checked_packs`.
fn check_recovery_from(
    dir: &Dir,
    writer: &Writer,
    number: SnapshotNumber,
    checked_packs: &mut HashSet<PackNumber>,
) -> Result<()> {
    let Snapshot { manifest, mut projections, .. } = snapshot::read(dir, number, Sizes::default())?;
    let apply = |record: &[u8], address| projections.apply(record, address);
    // The segment that is being written cannot be read to its end, so it is sealed first. If the
    // disk has no room for the next one, writes wait instead.
    let mut paused = writer.pause();
    if let Some(Ok(end)) = paused.committer().map(|committer| committer.seal()) {
        drop(paused);
        log::replay_sealed(dir, manifest.first_segment..end, apply)?;
    } else {
        log::replay(dir, manifest.first_segment, apply)?;
        drop(paused);
    }
    for reference in manifest.packs.into_iter().filter(|pack| checked_packs.insert(pack.number)) {
        let pack = Pack::open(dir, reference)?;
        for block in pack.blocks()? {
            pack.summaries(block)?;
            pack.entries(block)?;
        }
    }
    Ok(())
}
