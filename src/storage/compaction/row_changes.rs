//! The changes that a checkpoint makes to the catalog's rows.

use bytes::Bytes;

use crate::{
    Result, SessionKey,
    files::tree::{Row, RowChange},
    model::codec,
    storage::{
        catalog::{Catalog, OwnerRow, SessionRow},
        keys::{self, Key},
        stored::OwnerRef,
    },
};

/// The rows that differ from those in the catalog, in no order.
pub(super) struct RowChanges<'a> {
    pub catalog: Catalog<'a>,
    pub rows: Vec<RowChange>,
}

impl RowChanges<'_> {
    pub fn set(&mut self, key: Key, old: Option<&Row>, new: Option<Vec<u8>>) {
        if old.map(|old| &old.value[..]) != new.as_deref() {
            let value = new.map(|new| new.into_boxed_slice().into());
            self.rows.push(RowChange { key: key.into(), value });
        }
    }

    /// Sets or removes a session's row, and the rows that point to it.
    pub fn set_session(
        &mut self,
        key: &SessionKey,
        old: Option<&Row>,
        new: Option<&SessionRow<'_>>,
    ) -> Result<()> {
        let old_fields = old.map(|row| self.catalog.session_row(row)).transpose()?;
        self.set(keys::session(key.parts()), old, new.map(codec::to_vec));
        let mentions = |row: Option<&SessionRow<'_>>| {
            row.map(|row| keys::mentions(key.parts(), &row.meta, &row.tags)).unwrap_or_default()
        };
        self.set_mentions(mentions(old_fields.as_ref()), mentions(new));
        Ok(())
    }

    /// Sets or removes an owner's row, and the row that points to it.
    pub fn set_owner(&mut self, name: OwnerRef<'_>, new: Option<&OwnerRow<'_>>) -> Result<()> {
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
