//! The values of the catalog's rows. Bytes after the last field are ignored, so one can be added.

use crate::{
    Timestamp,
    files::pack::Extent,
    model::{
        WriteMark,
        codec::{BorrowDecode, Encode},
    },
    storage::{
        piece::LargeValue,
        stored::{Counts, SessionMeta, ValueTag},
    },
};

#[derive(Encode, BorrowDecode)]
pub(crate) struct SessionRow<'a> {
    pub meta: SessionMeta,
    pub extents: Vec<Extent>,
    pub state: StoredState<'a>,
    /// The session is listed under each of these.
    pub tags: Vec<ValueTag>,
}

#[derive(Encode, BorrowDecode)]
pub(crate) struct OwnerRow<'a> {
    pub counts: Counts,
    pub touched: Timestamp,
    pub state_written: WriteMark,
    pub state: StoredState<'a>,
}

impl OwnerRow<'_> {
    /// As [`Owner::idle_since`](crate::storage::stored::Owner::idle_since). A user with no sessions has a row only for their state.
    pub fn idle_since(&self) -> Option<Timestamp> {
        (self.counts.sessions == 0).then_some(self.touched)
    }
}

/// The keys of a state with their values, in order.
pub(crate) type StoredKeys<'a> = Vec<(&'a str, StoredValue<'a>)>;

#[derive(Encode, BorrowDecode)]
pub(crate) enum StoredState<'a> {
    Small(StoredKeys<'a>),
    /// The bytes of the value are [`StoredKeys`].
    Large(LargeValue),
}

#[derive(Encode, BorrowDecode)]
pub(crate) enum StoredValue<'a> {
    Small(&'a str),
    Large(LargeValue),
}
