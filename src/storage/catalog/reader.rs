//! Reads sessions, owners and lists from the catalog.

use std::ops::Range;

use super::{OwnerRow, SessionRow, StoredKeys, StoredState, StoredValue};
use crate::{
    Json, Result, SessionKey, State, Timestamp,
    files::tree::{Direction, Reach, Row, Tree},
    model::{KeyRef, Malformed, Sequence, codec},
    storage::{
        history::{DecodedValue, FileSet},
        keys::{self, Subject},
        piece::LargeValue,
        stored::{History, Marker, Owner, OwnerKey, OwnerRef, StoredSession},
    },
};

const MISPLACED: Malformed = Malformed("a row of the catalog is out of place");

#[derive(Clone, Copy)]
pub(crate) struct Catalog<'a> {
    pub files: &'a FileSet,
    pub tree: Tree<'a>,
}

impl<'a> Catalog<'a> {
    pub fn new(files: &'a FileSet, reach: Reach) -> Self {
        Self { files, tree: files.tree(reach) }
    }

    pub fn session(&self, key: &SessionKey) -> Result<Option<StoredSession>> {
        let row = self.row_of_session(key.parts())?;
        row.map(|row| self.session_in(key.clone(), &row)).transpose()
    }

    pub fn row_of_session(&self, key: KeyRef<'_>) -> Result<Option<Row>> {
        self.tree.get(keys::session(key).as_bytes())
    }

    pub fn owner(&self, owner: OwnerRef<'_>) -> Result<Owner> {
        let row = self.tree.get(keys::owner(owner).as_bytes())?;
        row.map_or_else(|| Ok(Owner::default()), |row| self.owner_in(&row))
    }

    /// The same catalog, except that its scans may pass over rows that no write after `write` has changed.
    pub fn changed_after(self, write: Sequence) -> Self {
        Self {
            tree: Tree { oldest_file: self.files.coverage.oldest_file_after(write), ..self.tree },
            ..self
        }
    }

    /// The rows that have these keys, each with what it is about.
    pub fn rows(
        &self,
        keys: Range<Vec<u8>>,
        direction: Direction,
    ) -> impl Iterator<Item = Result<(Subject, Row)>> + use<'a> {
        let tree = self.tree;
        tree.scan(keys, direction).map(move |row| {
            let row = row?;
            Ok((tree.decode(&row, |row| Subject::of(&row.key))?, row))
        })
    }

    /// The sessions that these keys point to, each with the time that it is sorted by.
    pub fn mentions(
        &self,
        keys: Range<Vec<u8>>,
        direction: Direction,
    ) -> impl Iterator<Item = Result<(Timestamp, SessionKey)>> + use<'a> {
        let pages = self.tree.pages;
        self.rows(keys, direction).map(move |row| match row? {
            (Subject::Mention(time, key), _) => Ok((time, key)),
            (_, row) => Err(pages.corrupt(row.page, MISPLACED)),
        })
    }

    /// The apps, or with an app, its users.
    pub fn owners(&self, app: Option<&str>) -> Result<Vec<OwnerKey>> {
        let rows = self.rows(keys::owners(app).all(), Direction::Forwards);
        let owners = rows.map(|row| match row? {
            (Subject::Owner(owner), _) => Ok(owner),
            (_, row) => Err(self.tree.pages.corrupt(row.page, MISPLACED)),
        });
        owners.collect()
    }

    pub fn session_row<'r>(&self, row: &'r Row) -> Result<SessionRow<'r>> {
        self.tree.decode(row, |row| {
            let (session, _): (SessionRow<'_>, _) = codec::decode_prefix(&row.value)?;
            session.extents.iter().try_for_each(|extent| self.files.check_extent(extent))?;
            Ok(session)
        })
    }

    pub fn owner_row<'r>(&self, row: &'r Row) -> Result<OwnerRow<'r>> {
        self.tree.decode(row, |row| Ok(codec::decode_prefix(&row.value)?.0))
    }

    pub fn marker_in(&self, row: &Row) -> Result<Marker> {
        self.tree.decode(row, |row| Ok(codec::decode_prefix(&row.value)?.0))
    }

    pub fn session_in(&self, key: SessionKey, row: &Row) -> Result<StoredSession> {
        let SessionRow { meta, extents, state, .. } = self.session_row(row)?;
        Ok(StoredSession {
            key,
            meta,
            state: self.state(state)?,
            history: History::packed(extents),
        })
    }

    pub fn owner_in(&self, row: &Row) -> Result<Owner> {
        let OwnerRow { counts, touched, state_written, state } = self.owner_row(row)?;
        Ok(Owner { counts, touched, state_written, state: self.state(state)? })
    }

    /// The keys in the bytes of a large state.
    pub fn keys_in<'b>(&self, bytes: &'b [u8]) -> Result<StoredKeys<'b>> {
        codec::decode(bytes).map_err(|why| self.files.corrupt_value(why))
    }

    fn state(&self, stored: StoredState<'_>) -> Result<State> {
        let large = match stored {
            StoredState::Small(keys) => return self.state_of_keys(keys),
            StoredState::Large(large) => large,
        };
        let decode = |bytes: &[u8]| {
            let state = self.state_of_keys(self.keys_in(bytes)?)?;
            Ok(DecodedValue::State(state.clone(), state.memory_bytes()))
        };
        match self.files.decoded_value(&large, self.tree.reach, decode)? {
            DecodedValue::State(state, _) => Ok(state),
            DecodedValue::Json(_) => Err(self.files.corrupt_value(MISPLACED)),
        }
    }

    fn state_of_keys(&self, keys: StoredKeys<'_>) -> Result<State> {
        State::try_collect(keys.into_iter().map(|(key, value)| match value {
            StoredValue::Small(text) => Ok((key, Json::trusted(text))),
            StoredValue::Large(large) => Ok((key, self.large_json(&large)?)),
        }))
    }

    fn large_json(&self, large: &LargeValue) -> Result<Json> {
        let not_text = || self.files.corrupt_value(Malformed("a value of state is not text"));
        let decode = |bytes: &[u8]| {
            Ok(DecodedValue::Json(Json::trusted(str::from_utf8(bytes).map_err(|_| not_text())?)))
        };
        match self.files.decoded_value(large, self.tree.reach, decode)? {
            DecodedValue::Json(json) => Ok(json),
            DecodedValue::State(..) => Err(not_text()),
        }
    }
}
