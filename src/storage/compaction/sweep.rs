//! A sweep: drops what the catalog no longer refers to, and moves the rest out of wasteful files.

use std::{collections::BTreeMap, ops::Range};

use super::{CompactionKind, Moves, Work, pack_output::PackOutput, sweep_plan::Plan};
use crate::{
    Result,
    files::{
        FileName, PackNumber,
        pack::{Block, Pack},
        tree::{Direction, Row, RowChange},
    },
    model::codec,
    storage::{
        catalog::{Marks, SessionRow},
        keys::{self, Subject},
        manifest::{LastSweep, Manifest},
    },
};

/// The parts of files that nothing refers to, in order.
pub(super) type UnusedRanges = BTreeMap<FileName, Vec<Range<u64>>>;

pub(super) struct Sweep {
    pub manifest: Manifest,
    pub moves: Moves,
    /// Those of the packs that stay.
    pub unused_ranges: UnusedRanges,
    /// Whether the disk had room for all that should move.
    pub is_complete: bool,
}

pub(super) fn run(work: &Work<'_>) -> Result<Sweep> {
    let marks = work.catalog().marks(&|size_bytes| work.pace.before_copying(size_bytes))?;
    let is_purge = work.pass.kind == CompactionKind::Purge;
    if let Some(damage) = marks.damage.as_ref().filter(|_| is_purge) {
        return Err(damage.clone());
    }
    let Plan { mut emptied_blocks, emptied_catalog_files, mut is_complete, .. } =
        Plan::new(work, &marks);
    let (mut output, mut moves) = (PackOutput::new(work), Moves::default());
    for (number, blocks) in &mut emptied_blocks {
        let pack = &work.files.packs[number];
        for block in std::mem::take(blocks) {
            match move_block(pack, block, &marks, &mut output, &mut moves) {
                Ok(()) => blocks.push(block),
                Err(error) if error.is_damage() && !is_purge => {
                    tracing::warn!(%error, "leaving a damaged block where it is");
                    // Another pass would only come back to it.
                    is_complete = true;
                }
                Err(error) => return Err(error),
            }
        }
    }
    let mut manifest = work.previous.clone();
    let unused_ranges = drop_unused_packs(work, &marks, &emptied_blocks, &mut manifest);
    manifest.packs.extend(output.finish()?);
    if !moves.is_empty() || marks.has_unused_pieces || !emptied_catalog_files.is_empty() {
        manifest.catalog =
            work.update_catalog(changed_rows(work, &marks, &moves), emptied_catalog_files)?;
    }
    manifest.last_sweep = LastSweep::at(&manifest);
    Ok(Sweep { manifest, moves, unused_ranges, is_complete })
}

/// Copies a block's slots that are in use. If it is damaged, nothing is copied.
fn move_block(
    pack: &Pack,
    block: &Block,
    marks: &Marks,
    output: &mut PackOutput<'_>,
    moves: &mut Moves,
) -> Result<()> {
    let number = pack.reference.number;
    for (slot, content, bytes) in pack.read_block(block)? {
        if marks.has_slot(number, slot) {
            moves.add(number, slot, output.push(content, &bytes)?);
        }
    }
    output.end_run()
}

/// Takes the packs that have no block in use out of `manifest`, and returns the unused blocks of the others.
fn drop_unused_packs(
    work: &Work<'_>,
    marks: &Marks,
    emptied_blocks: &BTreeMap<PackNumber, Vec<&Block>>,
    manifest: &mut Manifest,
) -> UnusedRanges {
    let mut unused_ranges = UnusedRanges::new();
    manifest.packs.retain(|reference| {
        let Ok(blocks) = marks.blocks(&work.files.packs[&reference.number]) else {
            return marks.packs.contains_key(&reference.number);
        };
        let emptied = emptied_blocks.get(&reference.number).map_or(&[][..], Vec::as_slice);
        let is_emptied = |block: &Block| {
            emptied.binary_search_by_key(&block.first_slot, |one| one.first_slot).is_ok()
        };
        let unused =
            blocks.iter().filter(|(block, used_count)| *used_count == 0 || is_emptied(block));
        let unused: Vec<_> = unused.map(|(block, _)| block.range()).collect();
        let stays = unused.len() < blocks.len();
        if stays && !unused.is_empty() {
            unused_ranges.insert(reference.number.into(), unused);
        }
        stays
    });
    unused_ranges
}

/// The changes to the rows of pieces and of sessions, in order. They are found as they are needed.
fn changed_rows<'a>(
    work: &'a Work<'_>,
    marks: &'a Marks,
    moves: &'a Moves,
) -> impl Iterator<Item = Result<RowChange>> {
    let catalog = work.catalog();
    let change_of = move |(subject, row): (Subject, Row)| {
        work.pace.before_copying(row.value.len())?;
        let value = match subject {
            Subject::Piece(id) if !marks.is_in_use(&id) => {
                return Ok(Some(RowChange { key: row.key, value: None }));
            }
            Subject::Piece(_) => moves
                .apply(&[work.files.slot_of_piece(&row)?])
                .map(|moved| codec::to_vec(&moved[0])),
            Subject::Session(_) => {
                let old = catalog.session_row(&row)?;
                moves
                    .apply(&old.extents)
                    .map(|extents| codec::to_vec(&SessionRow { extents, ..old }))
            }
            Subject::Owner(_) | Subject::Mention(..) | Subject::Marker(_) => None,
        };
        Ok(value.map(|value| RowChange { key: row.key.clone(), value: Some(value.into()) }))
    };
    let sections =
        [keys::pieces().all()].into_iter().chain((!moves.is_empty()).then(keys::all_sessions));
    let rows = sections.flat_map(move |keys| catalog.rows(keys, Direction::Forwards));
    rows.filter_map(move |row| row.and_then(change_of).transpose())
}
