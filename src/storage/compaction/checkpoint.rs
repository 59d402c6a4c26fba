//! A checkpoint: saves what an image has changed, in packs and in the catalog.

use hashbrown::HashMap;

use super::{Work, markers, packer::Packer, receipt_runs, retagging, row_changes::RowChanges};
use crate::{
    Result, Timestamp,
    files::{
        SegmentNumber,
        tree::{Direction, RowChange, TreeRef},
    },
    model::Incarnation,
    storage::{
        catalog::{OwnerRow, SessionRow},
        keys::{self, Subject},
        manifest::Manifest,
        projection::Image,
        stored::{History, Owner, OwnerRef, ValueTag},
    },
};

pub(in crate::storage) struct Written {
    pub manifest: Manifest,
    /// For a purge, the time of the first removal whose marker it has kept.
    pub oldest_kept_removal: Option<Timestamp>,
}

/// Finishes a checkpoint whose entries have been given to `packer`.
/// `histories` has the sessions whose entries lie elsewhere than the image says.
pub(in crate::storage) fn write(
    work: &Work<'_>,
    image: &Image,
    mut packer: Packer<'_>,
    histories: &HashMap<Incarnation, History>,
    first_segment: SegmentNumber,
) -> Result<Written> {
    let mut changes = RowChanges { catalog: work.catalog(), rows: Vec::new() };
    for (key, stored) in &image.sessions {
        let mut new = None;
        if let Some(stored) = stored {
            let extents =
                histories.get(&stored.incarnation()).unwrap_or(&stored.history).extents.clone();
            let state = packer.store_state(OwnerRef::user_of(key.parts()), &stored.state)?;
            let tags = ValueTag::all_of(&image.store_meta.indexed_keys, key.app(), &stored.state);
            new = Some(SessionRow { meta: stored.meta, extents, state, tags });
        }
        let first_row = changes.rows.len();
        changes.set_session(
            key,
            changes.catalog.row_of_session(key.parts())?.as_ref(),
            new.as_ref(),
        )?;
        let row = changes.rows.get(first_row).and_then(|row| row.value.as_ref());
        work.pace.before_copying(row.map_or(0, |row| row.len()) + key.size_bytes())?;
    }
    for (name, owner) in &image.owners {
        let Owner { counts, touched, state_written, .. } = *owner;
        let state = packer.store_state(name.parts(), &owner.state)?;
        let row = OwnerRow { counts, touched, state_written, state };
        changes.set_owner(name.parts(), owner.exists().then_some(&row))?;
    }
    for OwnerRef { app, user } in image.erased_users.iter().map(|name| name.parts()) {
        let keys = keys::sessions_of(app, user.unwrap_or_default());
        for row in changes.catalog.rows(keys.all(), Direction::Forwards) {
            if let (Subject::Session(key), row) = row?
                && !image.has_session(&key)
            {
                work.pace.before_copying(row.value.len())?;
                changes.set_session(&key, Some(&row), None)?;
            }
        }
    }
    let mut coverage = work.previous.coverage.clone();
    coverage.indexed_keys = retagging::run(work, image, &mut changes)?;
    let oldest_kept_removal = markers::save(work, image, &mut changes, &mut coverage)?;
    let (new_packs, piece_rows) = packer.finish()?;
    changes.rows.extend(piece_rows);
    let manifest = Manifest {
        first_segment,
        store_meta: image.store_meta.clone(),
        packs: [&work.previous.packs[..], &new_packs].concat(),
        catalog: write_catalog(work, changes.rows)?,
        receipt_runs: receipt_runs::write(work, image)?,
        coverage,
        ..work.previous.clone()
    };
    Ok(Written { manifest, oldest_kept_removal })
}

fn write_catalog(work: &Work<'_>, mut changes: Vec<RowChange>) -> Result<TreeRef> {
    let previous = &work.previous.catalog;
    if changes.is_empty() {
        return Ok(previous.clone());
    }
    changes.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    // The newest files are taken along while they are small, so that small checkpoints leave few.
    let mut taken_bytes = 0_u64;
    let small = previous.files.iter().rev().take_while(|file| {
        taken_bytes = taken_bytes.saturating_add(file.live_bytes);
        taken_bytes < work.sizes.small_file_bytes
    });
    work.update_catalog(changes.into_iter().map(Ok), small.map(|file| file.number).collect())
}
