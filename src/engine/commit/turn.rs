//! One command's turn with the committer: what it sees of the store, and what it adds to the group.

use super::{
    event_ids::{self, EventIds},
    group_writer::GroupWriter,
    long_reads::{FinishedRead, LongRead},
};
use crate::{
    Error, Event, Result, SessionKey,
    files::{WhenFull, tree::Reach},
    model::{Incarnation, Position, Sizes},
    operations::{
        Answer, AnyRead, AnyResult, Command, Forecast, NewEntry, Reply, SessionHistory,
        StoreAccess, read_history,
    },
    storage::{
        projection::Record,
        stored::{Owner, OwnerRef, SessionHead, StoreMeta},
    },
};

/// What a command does when it has to read a history or a state.
pub(super) enum Reading {
    /// It reads on the committer, while other writes wait.
    Here,
    /// It is set aside if the history is long or the state is large.
    ElsewhereIfLong,
    /// It was set aside, and this is the result of its read.
    Finished(FinishedRead),
}

#[expect(clippy::large_enum_variant, reason = "a box would cost nearly every write an allocation")]
pub(super) enum TurnEnd {
    Decided {
        answer: Result<Answer<Reply>>,
        has_records: bool,
    },
    /// The command has changed nothing, and is to be decided again after this read.
    NeedsRead(LongRead),
}

pub(super) struct Turn<'a> {
    groups: &'a mut GroupWriter,
    event_ids: &'a mut EventIds,
    reading: Reading,
    needed_read: Option<LongRead>,
    /// Whether the command has changed anything.
    has_records: bool,
}

impl<'a> Turn<'a> {
    pub fn new(groups: &'a mut GroupWriter, event_ids: &'a mut EventIds, reading: Reading) -> Self {
        Self { groups, event_ids, reading, needed_read: None, has_records: false }
    }

    pub fn run(mut self, command: &Command) -> TurnEnd {
        let answer = match self.take_loaded_state().and_then(|()| self.earlier_reply(command)) {
            Ok(Some(reply)) => Ok(Answer::Ready(reply)),
            Ok(None) => {
                let answer =
                    self.groups.check_takes_writes().and_then(|()| command.decide(&mut self));
                if let Some(read) = self.needed_read.take() {
                    return TurnEnd::NeedsRead(read);
                }
                self.remember(command, answer)
            }
            Err(error) => Err(error),
        };
        TurnEnd::Decided { answer, has_records: self.has_records }
    }

    /// A command that was set aside for its state starts afresh, and may yet need its history.
    fn take_loaded_state(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.reading, Reading::ElsewhereIfLong) {
            Reading::Finished(FinishedRead::State { key, loaded }) => {
                self.groups.finish_loading(&key, loaded?)?;
            }
            other => self.reading = other,
        }
        Ok(())
    }

    fn set_aside<T>(&mut self, read: LongRead) -> Result<T> {
        self.needed_read = Some(read);
        // This only ends the decision. Nobody is given it.
        Err(Error::Unavailable("the command has been set aside".into()))
    }

    /// The reply that this request got before, if it was applied.
    fn earlier_reply(&mut self, command: &Command) -> Result<Option<Reply>> {
        let Some(request_id) = command.stamp.request_id() else { return Ok(None) };
        let may_be_known = self.groups.open.has_request(request_id)
            || command.stamp.first_sent_ago.is_some()
            || self
                .groups
                .live()
                .read()
                .and_then(|live| live.projections.receipt(request_id, &live.files))?
                .is_some();
        if !may_be_known {
            return Ok(None);
        }
        // The open group may add this receipt or push it out, and the answer must not depend on
        // where groups happen to end.
        self.groups.finish();
        self.groups.load(&command.key, Reach::Disk)?;
        let live = self.groups.live().read()?;
        command.earlier_reply(&live.projections, &live.files)
    }

    /// Makes sure that no other attempt at the command can contradict its answer.
    fn remember(
        &mut self,
        command: &Command,
        answer: Result<Answer<Reply>>,
    ) -> Result<Answer<Reply>> {
        // These two errors make no promise about a retry's earlier attempts. Any other answer that
        // comes with no records promises that the write is not stored, and has to stay true.
        let makes_no_promise = matches!(answer, Err(Error::OutcomeUnknown(_) | Error::Io { .. }));
        if !self.has_records
            && !makes_no_promise
            && let Some(record) = command.declined_record()
        {
            self.groups.push(&[record], WhenFull::Allow)?;
        }
        self.groups.open.note_request(command.stamp.request_id());
        answer
    }
}

impl StoreAccess for Turn<'_> {
    fn sizes(&self) -> &Sizes {
        &self.groups.sizes
    }

    fn store_meta(&self) -> &StoreMeta {
        self.groups.open.store_meta()
    }

    fn head(&mut self, key: &SessionKey) -> Result<Option<SessionHead>> {
        if !matches!(self.reading, Reading::ElsewhereIfLong) {
            return self.groups.head(key, Reach::Disk);
        }
        match self.groups.head(key, Reach::Pages) {
            Err(Error::Unavailable(_)) => {
                self.groups.check_takes_writes()?;
                let moment = self.groups.live().moment()?;
                self.set_aside(LongRead::State { key: key.clone(), moment: moment.into() })
            }
            head => head,
        }
    }

    fn history(&mut self, key: &SessionKey) -> Result<SessionHistory> {
        self.groups.history(key)?.ok_or_else(|| Error::no_session(key))
    }

    fn read_any(&mut self, history: SessionHistory, read: AnyRead) -> Result<AnyResult> {
        let is_long = history.stored.history.len() > self.sizes().long_history_entries;
        // A command is set aside for one read of a history. Any further one is done here.
        match std::mem::replace(&mut self.reading, Reading::Here) {
            // A recovery may have replaced the session meanwhile.
            Reading::Finished(FinishedRead::History { basis, result })
                if basis == history.stored.meta.head.basis() =>
            {
                result
            }
            Reading::ElsewhereIfLong if is_long => {
                self.set_aside(LongRead::History { history, read })
            }
            Reading::Here | Reading::ElsewhereIfLong | Reading::Finished(_) => read(&history),
        }
    }

    fn events_with_same_ids(
        &mut self,
        key: &SessionKey,
        incarnation: Incarnation,
        entries: &[NewEntry],
    ) -> Result<Vec<Event>> {
        let possible = self.event_ids.possible_repeats(incarnation, entries);
        // Nearly every append ends here, without reading the history or ending the group.
        if possible.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let has_hashes = possible.is_some();
        let ids = possible.unwrap_or_else(|| entries.iter().map(NewEntry::id).collect());
        let ids: Vec<String> = ids.into_iter().map(String::from).collect();
        let found =
            read_history(self, key, move |history| event_ids::find(history, &ids, has_hashes))?;
        if let Some(hashes) = found.hashes {
            self.event_ids.insert(incarnation, hashes);
        }
        Ok(found.events)
    }

    fn user_of(&mut self, key: &SessionKey) -> Result<Owner> {
        let user = OwnerRef::user_of(key.parts());
        if self.groups.open.changes(|other| OwnerRef::user_of(other.parts()) == user) {
            self.groups.apply_open_group()?;
        }
        Ok(self.groups.live().read()?.projections.owner(user).clone())
    }

    fn session_with_same_id(&mut self, key: &SessionKey) -> Result<Option<SessionKey>> {
        if self.groups.open.changes(|other| (other.id(), other.app()) == (key.id(), key.app())) {
            self.groups.apply_open_group()?;
        }
        let found = self.groups.live().moment()?.lookup(Reach::Disk).find(key.id())?;
        Ok(found.into_iter().find(|other| other.app() == key.app()))
    }

    fn staged(&mut self, key: &SessionKey) -> Result<Option<(Position, u64)>> {
        self.groups.apply_open_group()?;
        Ok(self.groups.live().read()?.projections.staged(key))
    }

    fn sync(&mut self) -> Result<()> {
        self.groups.sync()
    }

    fn push(
        &mut self,
        key: &SessionKey,
        records: &[Record<'_>],
        when_full: WhenFull,
        forecast: &Forecast,
    ) -> Result<()> {
        self.groups.push(records, when_full)?;
        self.has_records = true;
        self.groups.open.note_forecast(key, forecast);
        self.event_ids.note(forecast.head_before.map(|head| head.incarnation), records);
        Ok(())
    }
}
