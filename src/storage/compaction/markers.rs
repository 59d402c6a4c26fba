//! Saves the change feed's markers in the catalog, and removes them for a purge.

use super::{CompactionKind, Work, row_changes::RowChanges};
use crate::{
    Result, Timestamp,
    files::tree::{Direction, RowChange},
    model::{codec, feed::Topic},
    storage::{
        coverage::Coverage,
        keys::{self, Subject},
        projection::Image,
        stored::Marker,
    },
};

/// For a purge, it returns the time of the first removal whose marker stays.
pub(super) fn save(
    work: &Work<'_>,
    image: &Image,
    changes: &mut RowChanges<'_>,
    coverage: &mut Coverage,
) -> Result<Option<Timestamp>> {
    let is_purge = work.pass.kind == CompactionKind::Purge;
    let mut oldest_kept = None;
    let mut stays = |topic: &Topic, marker: &Marker| {
        let stays = !is_purge || work.pass.kept_markers.has(marker.time);
        if is_purge && marker.is_removal() {
            match stays {
                true => oldest_kept = oldest_kept.into_iter().chain([marker.time]).min(),
                false => coverage.note_lost_removal(topic.key.app(), marker.sequence),
            }
        }
        stays
    };
    for (topic, marker) in image.markers.iter().filter(|(topic, marker)| stays(topic, marker)) {
        changes.set(keys::marker(topic, marker), None, Some(codec::to_vec(marker)));
    }
    if is_purge {
        for row in changes.catalog.rows(keys::all_markers(), Direction::Forwards) {
            let (subject, row) = row?;
            work.pace.before_copying(row.key.len())?;
            if let Subject::Marker(topic) = subject
                && !stays(&topic, &changes.catalog.marker_in(&row)?)
            {
                changes.rows.push(RowChange { key: row.key, value: None });
            }
        }
    }
    Ok(oldest_kept)
}
