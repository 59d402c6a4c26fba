//! Reads everything back: each file by its checksums, and each session against its history.

use hashbrown::HashSet;

use super::{commit::Writer, compactions::Compactions, live::LiveState};
use crate::{
    Result, Verified,
    files::{Dir, FileKind, PackNumber, SegmentNumber, SnapshotNumber, log, tree::Reach},
    model::Sizes,
    storage::{
        catalog::Catalog,
        history::FileSet,
        manifest::Manifest,
        snapshot::{self, Snapshot},
    },
};

pub(super) fn verify(
    dir: &Dir,
    live: &LiveState,
    writer: &Writer,
    compactions: &Compactions,
) -> Result<Verified> {
    let _no_compaction = compactions.pause();
    let moment = live.moment()?.for_scan();
    let mut verified = Verified::default();

    // The older snapshot is the way back from a damaged newest one, so it must work as well.
    let mut snapshots = dir.numbers::<SnapshotNumber>()?;
    if Manifest::empty().is_followed_by(&dir.numbers::<SegmentNumber>()?) {
        snapshots.insert(0, SnapshotNumber::EMPTY_STORE);
    }
    let mut checked_blocks = HashSet::new();
    for number in snapshots.into_iter().rev().take(2) {
        if let Err(problem) = check_recovery_from(dir, writer, number, &mut checked_blocks) {
            verified.problems.push(problem.to_string());
        }
    }
    for stored in moment.lookup(Reach::Disk).sessions() {
        let Ok(stored) = stored.inspect_err(|error| verified.problems.push(error.to_string()))
        else {
            continue;
        };
        verified.sessions += 1;
        verified.events = verified.events.saturating_add(stored.meta.event_count);
        let problem = moment
            .files
            .find_contradiction(&stored)
            .unwrap_or_else(|error| Some(error.to_string()));
        verified.problems.extend(problem.map(|problem| format!("{}: {problem}", stored.key)));
    }
    verified.problems.dedup();
    verified.files = dir.list()?.iter().filter(|name| name.kind != FileKind::Spare).count() as u64;
    Ok(verified)
}

/// Checks a snapshot, all that it refers to, and the log after it.
fn check_recovery_from(
    dir: &Dir,
    writer: &Writer,
    number: SnapshotNumber,
    checked_blocks: &mut HashSet<(PackNumber, u32)>,
) -> Result<()> {
    let Snapshot { manifest, mut projections, .. } = snapshot::read(dir, number, Sizes::default())?;
    let files = FileSet::new(0).of_snapshot(dir, &manifest)?.for_scan();
    let apply = |record: &[u8], address| projections.replay(record, address, &files);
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
    drop(projections);
    check_pages(&manifest, &files)?;
    check_blocks(&files, checked_blocks)
}

fn check_pages(manifest: &Manifest, files: &FileSet) -> Result<()> {
    for number in manifest.catalog_numbers() {
        files.pages.file(number)?.check_preamble(FileKind::Catalog)?;
    }
    let of_receipts = manifest.receipt_runs.iter().map(|run| files.tree_of_run(run));
    for tree in of_receipts.chain([files.tree(Reach::Disk)]) {
        tree.for_each_page(|page| files.pages.check(page))?;
    }
    manifest.receipt_runs.iter().try_for_each(|run| files.read_filter(run).map(drop))?;
    Catalog::new(files, Reach::Disk).check(manifest.store_meta.totals)
}

/// Reads the blocks that the catalog refers to, but for those that are in `checked_blocks`.
fn check_blocks(files: &FileSet, checked_blocks: &mut HashSet<(PackNumber, u32)>) -> Result<()> {
    let marks = Catalog::new(files, Reach::Disk).marks(&|_| Ok(()))?;
    for pack in marks.packs.keys().map(|number| &files.packs[number]) {
        for (block, used_count) in marks.blocks(pack)? {
            if used_count > 0 && checked_blocks.insert((pack.reference.number, block.first_slot)) {
                pack.read_block(block)?;
            }
        }
    }
    marks.damage.map_or(Ok(()), Err)
}
