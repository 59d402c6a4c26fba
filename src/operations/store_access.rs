//! What the committer has to offer to a command that it decides.

use std::{any::Any, sync::Arc};

use super::{Forecast, NewEntry};
use crate::{
    Event, Result, SessionKey,
    files::WhenFull,
    model::{Incarnation, Position, Sizes},
    storage::{
        history::FileSet,
        projection::Record,
        stored::{Owner, SessionHead, StoreMeta, StoredSession},
    },
};

/// A read of a history, and its result, with their types hidden.
pub(crate) type AnyRead = Box<dyn FnOnce(&SessionHistory) -> Result<AnyResult> + Send>;
pub(crate) type AnyResult = Box<dyn Any + Send>;

/// The store as the committer has it: with every earlier command applied, durable yet or not.
pub(crate) trait StoreAccess {
    fn sizes(&self) -> &Sizes;

    fn store_meta(&self) -> &StoreMeta;

    fn head(&mut self, key: &SessionKey) -> Result<Option<SessionHead>>;

    /// Fails if the session does not exist.
    fn history(&mut self, key: &SessionKey) -> Result<SessionHistory>;

    /// Use it through [`read_history`].
    fn read_any(&mut self, history: SessionHistory, read: AnyRead) -> Result<AnyResult>;

    /// The session's events that have the id of one of `entries`.
    fn events_with_same_ids(
        &mut self,
        key: &SessionKey,
        incarnation: Incarnation,
        entries: &[NewEntry],
    ) -> Result<Vec<Event>>;

    /// The user of a session whose head has been read.
    fn user_of(&mut self, key: &SessionKey) -> Result<Owner>;

    /// A session of any user that has this key's app and id.
    fn session_with_same_id(&mut self, key: &SessionKey) -> Result<Option<SessionKey>>;

    /// How far a put has got: the position that its entries follow, and how many it has staged.
    fn staged(&mut self, key: &SessionKey) -> Result<Option<(Position, u64)>>;
    /// Makes every earlier command durable.
    fn sync(&mut self) -> Result<()>;

    /// Adds a command's records to the open group.
    fn push(
        &mut self,
        key: &SessionKey,
        records: &[Record<'_>],
        when_full: WhenFull,
        forecast: &Forecast,
    ) -> Result<()>;
}

/// A session, and the files to read its history from.
pub(crate) struct SessionHistory {
    pub stored: Arc<StoredSession>,
    pub files: Arc<FileSet>,
}

/// Reads from a session's history. If that is long, this may fail at first. The command is then
/// decided again once another thread has done the read, and this gives its result. So the caller
/// must pass any error on, and must not have recorded anything yet.
pub(crate) fn read_history<T: Send + 'static>(
    store: &mut dyn StoreAccess,
    key: &SessionKey,
    read: impl FnOnce(&SessionHistory) -> Result<T> + Send + 'static,
) -> Result<T> {
    let history = store.history(key)?;
    let result = store.read_any(history, Box::new(|history| Ok(Box::new(read(history)?))))?;
    Ok(*result.downcast().expect("a command makes the same read each time that it is decided"))
}
