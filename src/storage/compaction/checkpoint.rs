//! A checkpoint: saves what an image has changed, in packs and in the catalog.

use bytes::Bytes;
use hashbrown::HashMap;

use super::{Work, packer::Packer, receipt_runs};
use crate::{
    Result, SessionKey,
    files::{
        SegmentNumber,
        tree::{Direction, Row, RowChange, TreeRef},
    },
    model::{Incarnation, codec},
    storage::{
        catalog::{Catalog, OwnerRow, SessionRow},
        keys::{self, Key, Subject},
        manifest::Manifest,
        projection::Image,
        stored::{History, OwnerRef, SessionMeta},
    },
};

/// Finishes a checkpoint whose entries have been given to `packer`, and returns its manifest.
/// `histories` has the sessions whose entries lie elsewhere than the image says.
pub(in crate::storage) fn write(
    work: &Work<'_>,
    image: &Image,
    mut packer: Packer<'_>,
    histories: &HashMap<Incarnation, History>,
    first_segment: SegmentNumber,
) -> Result<Manifest> {
    let mut changes = Changes { catalog: work.catalog(), rows: Vec::new() };
    for (key, stored) in &image.sessions {
        let mut new = None;
        if let Some(stored) = stored {
            let extents =
                histories.get(&stored.incarnation()).unwrap_or(&stored.history).extents.clone();
            let state = packer.store_state(OwnerRef::user_of(key.parts()), &stored.state)?;
            new = Some((
                stored.meta,
                codec::to_vec(&SessionRow { meta: stored.meta, extents, state }),
            ));
        }
        work.pace
            .before_copying(new.as_ref().map_or(0, |(_, row)| row.len()) + key.size_bytes())?;
        changes.set_session(key, changes.catalog.row_of_session(key.parts())?, new)?;
    }
    for (name, owner) in &image.owners {
        let state = packer.store_state(name.parts(), &owner.state)?;
        let row = OwnerRow { counts: owner.counts, touched: owner.touched, state };
        changes.set_owner(name.parts(), owner.exists().then_some(&row))?;
    }
    for OwnerRef { app, user } in image.erased_users.iter().map(|name| name.parts()) {
        let keys = keys::sessions_of(app, user.unwrap_or_default());
        for row in changes.catalog.rows(keys.all(), Direction::Forwards) {
            if let (Subject::Session(key), row) = row?
                && image.sessions.binary_search_by(|(other, _)| other.cmp(&key)).is_err()
            {
                work.pace.before_copying(row.value.len())?;
                changes.set_session(&key, Some(row), None)?;
            }
        }
    }
    let (new_packs, piece_rows) = packer.finish()?;
    changes.rows.extend(piece_rows);
    Ok(Manifest {
        first_segment,
        store_meta: image.store_meta.clone(),
        packs: [&work.previous.packs[..], &new_packs].concat(),
        catalog: write_catalog(work, changes.rows)?,
        receipt_runs: receipt_runs::write(work, image)?,
        ..work.previous.clone()
    })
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

/// The rows that differ from those in the catalog, in no order.
struct Changes<'a> {
    catalog: Catalog<'a>,
    rows: Vec<RowChange>,
}

impl Changes<'_> {
    fn set(&mut self, key: Key, old: Option<&Row>, new: Option<Vec<u8>>) {
        if old.map(|old| &old.value[..]) != new.as_deref() {
            let value = new.map(|new| new.into_boxed_slice().into());
            self.rows.push(RowChange { key: key.into(), value });
        }
    }

    /// Sets or removes a session's row, and the rows that point to it.
    fn set_session(
        &mut self,
        key: &SessionKey,
        old: Option<Row>,
        new: Option<(SessionMeta, Vec<u8>)>,
    ) -> Result<()> {
        let old_meta =
            old.as_ref().map(|row| self.catalog.session_row(row)).transpose()?.map(|row| row.meta);
        let (new_meta, new) = new.unzip();
        self.set(keys::session(key.parts()), old.as_ref(), new);

        let mentions = |meta: Option<SessionMeta>| {
            meta.into_iter().flat_map(|meta| keys::mentions(key.parts(), &meta))
        };
        self.set_mentions(mentions(old_meta).collect(), mentions(new_meta));
        Ok(())
    }

    /// Sets or removes an owner's row, and the row that points to it.
    fn set_owner(&mut self, name: OwnerRef<'_>, new: Option<&OwnerRow<'_>>) -> Result<()> {
        let key = keys::owner(name);
        let old = self.catalog.tree.get(key.as_bytes())?;
        let old_fields = old.as_ref().map(|row| self.catalog.owner_row(row)).transpose()?;
        let mention = |row: &OwnerRow<'_>| keys::mention_of_user(name, row.idle_since());
        self.set_mentions(old_fields.iter().filter_map(mention).collect(), new.and_then(mention));
        self.set(key, old.as_ref(), new.map(codec::to_vec));
        Ok(())
    }

    fn set_mentions(&mut self, mut old: Vec<Key>, new: impl IntoIterator<Item = Key>) {
        for mention in new {
            match old.iter().position(|old| *old == mention) {
                Some(index) => drop(old.swap_remove(index)),
                None => {
                    self.rows.push(RowChange { key: mention.into(), value: Some(Bytes::new()) })
                }
            }
        }
        self.rows.extend(old.into_iter().map(|key| RowChange { key: key.into(), value: None }));
    }
}
