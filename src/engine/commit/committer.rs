//! Decides commands, one at a time, into the open group.

use std::sync::Arc;

use super::{
    event_ids::EventIds,
    group_window::GroupWindow,
    group_writer::GroupWriter,
    queue::{Job, Queue},
    slowed_writes::SlowedWrites,
    waiter::Waiter,
};
use crate::{
    Error, Event, Result, SessionKey, Timestamp,
    files::{SegmentNumber, WhenFull, log::LogAddress},
    model::{Incarnation, Sizes},
    operations::{Answer, Command, Forecast, NewEntry, Reply, SessionHistory, StoreAccess},
    storage::projection::{Record, SessionHead, StoreMeta},
};

pub(in crate::engine) struct Committer {
    pub(super) groups: GroupWriter,
    queue: Arc<Queue>,
    pub(super) slowed: SlowedWrites,
    event_ids: EventIds,
    /// How many commands were last seen in flight at once.
    concurrency: usize,
    /// When the store's clock was last reset. A command that read it just before gets this time.
    pub not_before: Timestamp,
}

impl Committer {
    pub(super) fn new(
        groups: GroupWriter,
        queue: Arc<Queue>,
        slowed: SlowedWrites,
        id_cache_bytes: usize,
    ) -> Self {
        let event_ids = EventIds::new(id_cache_bytes);
        Self { groups, queue, slowed, event_ids, concurrency: 0, not_before: Timestamp::MIN }
    }

    /// Commits the engine's own commands, ahead of any that are queued.
    pub fn commit(&mut self, commands: Vec<Command>) -> Result<()> {
        let (jobs, receivers): (Vec<_>, Vec<_>) = commands.into_iter().map(Job::new).unzip();
        jobs.into_iter().for_each(|job| self.add(job));
        self.end_group();
        receivers.into_iter().try_for_each(|receiver| receiver.sent_reply().map(drop))
    }

    /// Commits the slowed writes that the log has room for, `own` and the queued commands. If more
    /// callers were seen last time, it first waits a moment for them, so that they share this sync.
    pub fn commit_queued(&mut self, own: Option<Job>) {
        let mut window = GroupWindow::new(self.concurrency, self.groups.last_sync().duration);
        let mut count = usize::from(own.is_some());
        while let Some(job) = self.slowed.take_ready(&self.groups) {
            self.add(job);
            count += 1;
        }
        own.into_iter().for_each(|job| self.add_or_slow(job));
        let queue = self.queue.clone();
        loop {
            count += queue.drain(|job| self.add_or_slow(job));
            if count == 0 || !window.stays_open(count) {
                break;
            }
        }
        if count > 0 {
            self.end_group();
            self.concurrency = count + self.groups.last_sync().queued_count;
        }
    }

    /// Commits the slowed writes whatever the size of the log, and closes it.
    pub(super) fn close(mut self) -> Result<()> {
        self.slowed.take_all().into_iter().for_each(|job| self.add(job));
        self.end_group();
        self.groups.close()
    }

    /// Makes the active segment an empty one, and returns its number.
    pub fn seal(&mut self) -> Result<SegmentNumber> {
        self.groups.seal()
    }

    pub fn log_end(&self) -> LogAddress {
        self.groups.log_end()
    }

    fn end_group(&mut self) {
        self.groups.finish();
        self.event_ids.evict();
    }

    fn add_or_slow(&mut self, job: Job) {
        if let Some(job) = self.slowed.admit(job, &self.groups) {
            self.add(job);
        }
    }

    fn add(&mut self, Job { mut command, reply }: Job) {
        command.now = command.now.max(self.not_before);
        let mut turn =
            Turn { groups: &mut self.groups, event_ids: &mut self.event_ids, has_records: false };
        let answer = turn.answer(&command);
        let has_records = turn.has_records;
        if let Err(error @ (Error::Io { .. } | Error::Corrupt { .. })) = &answer
            && command.stamp.order.is_some()
        {
            // Other replicas will apply the write that has failed here, so no later one may be stored.
            self.groups.stop(error);
        }
        self.groups.add(Waiter::new(command.key, has_records, answer, reply));
    }
}

/// One command's access to the store.
struct Turn<'a> {
    groups: &'a mut GroupWriter,
    event_ids: &'a mut EventIds,
    /// Whether the command has changed anything.
    has_records: bool,
}

impl Turn<'_> {
    fn answer(&mut self, command: &Command) -> Result<Answer<Reply>> {
        if let Some(reply) = self.earlier_reply(command)? {
            return Ok(Answer::Ready(reply));
        }
        let answer = self.groups.check_takes_writes().and_then(|()| command.decide(self));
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

    /// The reply that this request got before, if it was applied.
    fn earlier_reply(&mut self, command: &Command) -> Result<Option<Reply>> {
        let Some(request_id) = command.stamp.request_id() else { return Ok(None) };
        let may_be_known = self.groups.open.has_request(request_id)
            || command.stamp.first_sent_ago.is_some()
            || self.groups.live().read()?.projections.receipts.get(request_id).is_some();
        if !may_be_known {
            return Ok(None);
        }
        // The open group may add this receipt or push it out, and the answer must not depend on
        // where groups happen to end.
        self.groups.finish();
        command.earlier_reply(&self.groups.live().read()?.projections)
    }
}

impl StoreAccess for Turn<'_> {
    fn sizes(&self) -> &Sizes {
        &self.groups.sizes
    }

    fn store_meta(&self) -> StoreMeta {
        self.groups.open.store_meta()
    }

    fn head(&mut self, key: &SessionKey) -> Result<Option<SessionHead>> {
        self.groups.head(key)
    }

    fn history(&mut self, key: &SessionKey) -> Result<Option<SessionHistory>> {
        self.groups.history(key)
    }

    fn events_with_same_ids(
        &mut self,
        key: &SessionKey,
        incarnation: Incarnation,
        entries: &[NewEntry],
    ) -> Result<Vec<Event>> {
        // Nearly every append ends here, without reading the history or ending the group.
        if self.event_ids.possible_repeats(incarnation, entries).is_some_and(|ids| ids.is_empty()) {
            return Ok(Vec::new());
        }
        let Some(history) = self.groups.history(key)? else { return Ok(Vec::new()) };
        self.event_ids.load(&history)?;
        let ids =
            self.event_ids.possible_repeats(incarnation, entries).expect("it was just loaded");
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        history.files.events_with_ids(&history.stored, ids)
    }

    fn session_count_of_user(&mut self, app: &str, user: &str) -> Result<Option<u64>> {
        self.groups.apply_open_group()?;
        Ok(self.groups.live().read()?.projections.session_count_of(app, Some(user)))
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
