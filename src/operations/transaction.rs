//! What a write can see of the store while it is decided, and how it records its steps.

use super::{Forecast, HeadAfter, NewEntry, SessionHistory, Stamp, StoreAccess, read_history};
use crate::{
    Error, Event, Point, Result, SessionKey, Timestamp, Version,
    files::WhenFull,
    model::{Incarnation, Position, Sizes},
    storage::{
        history::PastState,
        projection::{PoppedEvent, Record, Step},
        stored::{Owner, SessionHead, StoreMeta},
    },
};

/// The parts of a reply that only a receipt can give to a retry.
#[derive(Default)]
pub(crate) struct Remembered<'a> {
    /// Any number that the reply is made from: a count, or 1 for true.
    pub reply_number: u64,
    pub popped: Option<PoppedEvent<'a>>,
}

/// One command's turn. It may look at the store, and may then call one `record` method, once.
pub(crate) struct Transaction<'a> {
    store: &'a mut dyn StoreAccess,
    key: &'a SessionKey,
    now: Timestamp,
    stamp: Stamp,
    when_full: WhenFull,
    head: Option<SessionHead>,
    /// The session that a new one is made from.
    source: Option<SessionHead>,
    has_recorded: bool,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(
        store: &'a mut dyn StoreAccess,
        key: &'a SessionKey,
        now: Timestamp,
        stamp: Stamp,
        when_full: WhenFull,
    ) -> Result<Self> {
        let head = store.head(key)?;
        Ok(Self { store, key, now, stamp, when_full, head, source: None, has_recorded: false })
    }

    /// The key that [`Write::check`](super::write::Write::check) gave.
    pub fn key(&self) -> &'a SessionKey {
        self.key
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Whether the command has a number in the order that all replicas follow.
    pub fn is_ordered(&self) -> bool {
        self.stamp.order.is_some()
    }

    pub fn sizes(&self) -> &Sizes {
        self.store.sizes()
    }

    pub fn store_meta(&self) -> &StoreMeta {
        self.store.store_meta()
    }

    /// The incarnation for a session that this command begins.
    pub fn next_incarnation(&self) -> Incarnation {
        self.store_meta().last_incarnation.next()
    }

    /// The head of the command's session, if that exists.
    pub fn head(&self) -> Option<SessionHead> {
        self.head
    }

    /// Fails unless the session exists.
    pub fn check_exists(&self) -> Result<SessionHead> {
        self.head.ok_or_else(|| Error::no_session(self.key))
    }

    /// Fails if the session exists.
    pub fn check_is_missing(&self) -> Result<()> {
        match self.head {
            Some(_) => Err(Error::AlreadyExists(self.key.clone())),
            None => Ok(()),
        }
    }

    /// If a version is expected, fails unless the session exists and has it.
    pub fn check_version(&self, expected: Option<Version>) -> Result<()> {
        let Some(expected) = expected else { return Ok(()) };
        let found = self.check_exists()?.version();
        if found != expected {
            return Err(Error::Conflict { key: self.key.clone(), expected, found });
        }
        Ok(())
    }

    /// If a version is given, fails unless the session exists and still has all the events that it had then.
    pub fn check_extends(&self, version: Option<Version>) -> Result<()> {
        match version {
            Some(version) if self.check_exists()?.extends(version) => Ok(()),
            other => self.check_version(other),
        }
    }

    /// Fails if any user of the app has a session with the id of the command's own.
    pub fn check_id_is_free(&mut self) -> Result<()> {
        self.store
            .session_with_same_id(self.key)?
            .map_or(Ok(()), |key| Err(Error::AlreadyExists(key)))
    }

    /// The head of another session. Fails unless that exists.
    pub fn head_of(&mut self, key: &SessionKey) -> Result<SessionHead> {
        self.store.head(key)?.ok_or_else(|| Error::no_session(key))
    }

    /// The key's user.
    pub fn user(&mut self) -> Result<Owner> {
        self.store.user_of(self.key)
    }

    /// Names the session that the command's new one is a copy of, and fails unless it exists.
    pub fn set_source(&mut self, source: &SessionKey) -> Result<()> {
        self.source = Some(self.head_of(source)?);
        Ok(())
    }

    /// A session as it was at a point.
    pub fn past_state(&mut self, key: &SessionKey, point: &Point) -> Result<PastState> {
        let point = point.clone();
        self.read(key, move |history| history.files.past_state(&history.stored, &point))
    }

    /// The last event of the command's session, and the session as it was just before that.
    pub fn last_event(&mut self) -> Result<Option<(Event, PastState)>> {
        self.read(self.key, |history| history.files.last_event(&history.stored))
    }

    /// Reads anything of a session: its own state, or its history. Call it before recording, and pass
    /// its error on. If the open group changes that session, this ends the group, which costs a sync.
    pub fn read<T: Send + 'static>(
        &mut self,
        key: &SessionKey,
        read: impl FnOnce(&SessionHistory) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        debug_assert!(!self.has_recorded, "a command that is set aside must have changed nothing");
        read_history(self.store, key, read)
    }

    /// The events of the command's session that have the id of one of `entries`.
    pub fn events_with_same_ids(&mut self, entries: &[NewEntry]) -> Result<Vec<Event>> {
        let Some(head) = self.head else { return Ok(Vec::new()) };
        self.store.events_with_same_ids(self.key, head.incarnation, entries)
    }

    /// How far a put of the command's session has got: the position that its entries follow, and how
    /// many it has staged.
    pub fn staged(&mut self) -> Result<Option<(Position, u64)>> {
        self.store.staged(self.key)
    }

    /// Makes every earlier command durable.
    pub fn sync(&mut self) -> Result<()> {
        self.store.sync()
    }

    /// Stores the steps as one record, which is applied whole or not at all. Returns the session's
    /// head after them.
    pub fn record(&mut self, steps: Vec<Step<'_>>) -> Result<HeadAfter> {
        self.record_and_remember(steps, Remembered::default())
    }

    /// As [`Transaction::record`], for a write whose reply cannot be worked out again later.
    pub fn record_and_remember(
        &mut self,
        steps: Vec<Step<'_>>,
        remembered: Remembered<'_>,
    ) -> Result<HeadAfter> {
        self.push(&mut [self.new_record(steps)], remembered)
    }

    /// Stores several records. A crash may keep only the first few, so nothing may show before the last.
    pub fn record_in_parts(&mut self, parts: Vec<Vec<Step<'_>>>) -> Result<HeadAfter> {
        let mut records: Vec<_> = parts.into_iter().map(|steps| self.new_record(steps)).collect();
        self.push(&mut records, Remembered::default())
    }

    fn new_record<'r>(&self, steps: Vec<Step<'r>>) -> Record<'r>
    where
        'a: 'r,
    {
        Record { time: self.now, key: self.key.parts(), basis: None, steps }
    }

    fn push<'r>(
        &mut self,
        records: &mut [Record<'r>],
        remembered: Remembered<'r>,
    ) -> Result<HeadAfter> {
        assert!(!std::mem::replace(&mut self.has_recorded, true), "a write records only once");
        let forecast = Forecast::of(self.head, records, self.store_meta());
        let last = records.last_mut().expect("a write has at least one record");
        let basis = if forecast.new_incarnation.is_some() { self.source } else { self.head };
        last.basis = basis.map(|head| head.basis());
        if let Some(request_id) = self.stamp.request_id() {
            let Remembered { reply_number, popped } = remembered;
            last.steps.push(Step::Receipt { request_id, reply_number, popped });
        }
        last.steps.extend(self.stamp.order().map(|order| Step::Ordered { order }));
        self.store.push(self.key, records, self.when_full, &forecast)?;
        Ok(forecast.head_after)
    }
}
