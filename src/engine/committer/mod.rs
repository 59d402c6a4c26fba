//! Group commit: decide each command, write once, sync once, apply, acknowledge.

mod context;
mod waiter;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use hashbrown::{HashMap, HashSet};
use waiter::Waiter;

use super::{Engine, Live, Options, ids::IdFilters, queue::Job};
use crate::{
    Error, Result, SessionKey, Timestamp,
    command::{Action, After, Answer, Command, Context, Decision},
    disk::ClaimLost,
    error::Malformed,
    files::{FileKind, Purpose},
    log::{Group, Log, Place},
    op::Linger,
    projection::{Globals, Head, Record},
};

/// A group is ended at this size, which bounds its buffer and the wait of its first command.
const GROUP_BYTES: usize = 8 << 20;

pub(super) struct Committer {
    log: Log,
    is_buffered: bool,
    ids: IdFilters,
    group: Group,
    waiters: Vec<Waiter>,
    /// The sessions that the group changes. `None` if the change is known only once applied.
    pending: HashMap<SessionKey, Option<Option<Head>>>,
    pending_requests: HashSet<u128>,
    /// The globals, with the incarnations that the group has taken.
    globals: Globals,
    /// Whether anything was written since the last tick.
    is_busy: bool,
    /// How long the last sync took, and how many commands were queued when it ended.
    sync_time: Duration,
    arrived_during_sync: usize,
    /// How many commands were last seen in flight at once.
    concurrency: usize,
    /// When the store's clock was last reset. A command that read it just before gets this time.
    pub not_before: Timestamp,
}

impl Committer {
    pub fn new(mut log: Log, options: &Options, live: &mut Live) -> Self {
        shelve(&mut log, live);
        live.write_failure = log.check().err();
        Self {
            log,
            is_buffered: options.is_buffered(),
            ids: IdFilters::new(options.cache_bytes / 2),
            group: Group::default(),
            waiters: Vec::new(),
            pending: HashMap::new(),
            pending_requests: HashSet::new(),
            globals: live.projections.globals,
            is_busy: false,
            sync_time: Duration::ZERO,
            arrived_during_sync: 0,
            concurrency: 0,
            not_before: Timestamp::MIN,
        }
    }

    pub fn commit(&mut self, engine: &Engine, jobs: impl IntoIterator<Item = Job>) {
        self.add(engine, jobs);
        self.finish(engine);
    }

    /// Commits `own` and the queued commands, with those that arrive on their heels.
    pub fn gather(&mut self, engine: &Engine, own: Option<Job>) {
        let mut linger = Linger::new(self.concurrency, self.sync_time);
        let mut count = usize::from(own.is_some());
        self.add(engine, own);
        loop {
            count += engine.queue.drain(|jobs| self.add(engine, jobs));
            if count == 0 || !linger.goes_on(count) {
                break;
            }
        }
        if count > 0 {
            self.finish(engine);
            self.concurrency = count + self.arrived_during_sync;
        }
    }

    fn add(&mut self, engine: &Engine, jobs: impl IntoIterator<Item = Job>) {
        for Job { mut command, reply } in jobs {
            command.now = command.now.max(self.not_before);
            let (has_records, answer, is_barrier) = match self.decide(engine, &command) {
                Ok((has_records, answer, is_barrier)) => (has_records, Ok(answer), is_barrier),
                Err(error) => (false, Err(error), false),
            };
            let frame_count = self.group.frame_count();
            self.waiters.push(Waiter {
                key: command.key,
                frame_count,
                has_records,
                open: Some((answer, reply)),
            });
            if is_barrier || self.group.size_bytes() >= GROUP_BYTES {
                self.finish(engine);
            }
        }
    }

    /// Adds a command's records to the group. Returns whether there were any, the answer, and
    /// whether the group must end here.
    fn decide(&mut self, engine: &Engine, command: &Command) -> Result<(bool, Answer, bool)> {
        if let Some(reply) = self.earlier_reply(engine, command)? {
            return Ok((false, Answer::Ready(reply), false));
        }
        let decided = self.decide_anew(engine, command);
        // These errors promise a retry nothing about its earlier attempts.
        let is_declined =
            !matches!(decided, Ok((true, ..)) | Err(Error::OutcomeUnknown(_) | Error::Io { .. }));
        if is_declined && let Some(record) = command.declined() {
            self.push(engine, command, &[record], Purpose::Upkeep)?;
            self.pending_requests.extend(command.stamp.request_id);
        }
        decided
    }

    /// Adds a command's records to the group, once the log is sure to have room for them. So a full
    /// disk refuses one command, which stores nothing, and does not stop the log.
    fn push(
        &mut self,
        engine: &Engine,
        command: &Command,
        records: &[Record<'_>],
        purpose: Purpose,
    ) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        if purpose == Purpose::Growth {
            engine.room.check_growth()?;
        }
        let first = self.group.frame_count();
        records.iter().for_each(|record| self.group.push(record));
        if self.log.fits(&self.group) {
            return Ok(());
        }
        let own = self.group.split_off(first);
        self.finish(engine);
        if let Err(error) = self.log.make_room(&own, purpose) {
            self.stop_if_ordered(command, &error);
            self.publish_failure(engine);
            engine.compaction_signal.raise();
            return Err(error);
        }
        self.group = own;
        Ok(())
    }

    /// Other replicas will apply a write that has failed here, so none after it may be stored here.
    fn stop_if_ordered(&mut self, command: &Command, error: &Error) {
        if command.stamp.order.is_some()
            && matches!(error, Error::Io { .. } | Error::Corrupt { .. })
        {
            self.log.stop(error);
        }
    }

    fn decide_anew(&mut self, engine: &Engine, command: &Command) -> Result<(bool, Answer, bool)> {
        let head = self.head(engine, &command.key)?;
        let source = match &command.action {
            Action::Fork { source, .. } => self.head(engine, source)?,
            _ => None,
        };
        let found = self.look_up(engine, command, head).inspect_err(|error| {
            self.stop_if_ordered(command, error);
            self.publish_failure(engine);
        })?;
        if self.waiters.is_empty() {
            self.log.check_in_place().inspect_err(|_| self.publish_failure(engine))?;
        }
        self.log.check()?;
        let context = Context { head, source, globals: self.globals };
        let Decision { records, after, is_birth, answer } = command.decide(&context, &found)?;
        if matches!(command.action, Action::Flush) {
            self.finish(engine);
            self.log.sync().inspect_err(|_| self.publish_failure(engine))?;
        }
        self.push(engine, command, &records, command.purpose())?;
        self.pending_requests.extend(command.stamp.request_id);

        let is_gone = is_birth || matches!(after, After::Known(None));
        if let Some(old) = head.filter(|_| is_gone) {
            self.ids.forget(old.version.incarnation);
        }
        self.globals.last_incarnation += u64::from(is_birth);
        if let After::Known(Some(Head { version, .. })) = after {
            let hashes = command.entries.iter().map(|new| new.id_hash);
            if is_birth {
                self.ids.start(version.incarnation, hashes)
            } else {
                self.ids.add(version.incarnation, hashes)
            }
        }
        match after {
            After::Known(head) => drop(self.pending.insert(command.key.clone(), Some(head))),
            After::SessionUnknown => drop(self.pending.insert(command.key.clone(), None)),
            After::Unchanged | After::AllUnknown => {}
        }
        Ok((!records.is_empty(), answer, matches!(after, After::AllUnknown)))
    }

    /// Makes the group durable, applies it, and answers its commands.
    fn finish(&mut self, engine: &Engine) {
        if self.waiters.is_empty() {
            return;
        }
        let outcome = if self.group.frame_count() == 0 {
            // With nothing to apply, answers do not depend on the log.
            engine
                .read()
                .map(|live| self.waiters.iter_mut().for_each(|waiter| waiter.settle(&live)))
        } else {
            self.write(engine).and_then(|()| engine.change(|live| self.apply(engine, live)))
        };
        if let Err(error) = outcome {
            self.publish_failure(engine);
            self.waiters.iter_mut().for_each(|waiter| waiter.fail(&error));
        }
        engine.watchers.wake(self.waiters.iter().filter(|w| w.has_records).map(|w| &w.key));
        self.waiters.clear();
        self.group.clear();
        self.pending.clear();
        self.pending_requests.clear();
        self.ids.trim();
    }

    fn write(&mut self, engine: &Engine) -> Result<()> {
        self.is_busy = true;
        self.log.write(&mut self.group)?;
        if !self.is_buffered {
            let start = Instant::now();
            self.log.sync()?;
            (self.sync_time, self.arrived_during_sync) = (start.elapsed(), engine.queue.len());
        }
        engine.room.note_logged(self.group.size_bytes() as u64);
        // The directory may have been removed or replaced while the group was being written.
        self.log.check_in_place()
    }

    fn apply(&mut self, engine: &Engine, live: &mut Live) -> Result<()> {
        if shelve(&mut self.log, live) {
            engine.compaction_signal.raise();
        }
        // The group is durable, and no read can get past the lock before it is applied. So callers
        // are let go now, to ready their next commands meanwhile.
        engine.counters.records.fetch_add(self.group.frame_count() as u64, Relaxed);
        engine.counters.groups.fetch_add(1, Relaxed);
        self.waiters.iter_mut().for_each(Waiter::answer_early);
        let (mut frames, mut applied) = (self.group.written(), 0);
        for waiter in &mut self.waiters {
            for (record, place) in frames.by_ref().take(waiter.frame_count - applied) {
                live.projections.apply(record, place).map_err(|why: Malformed| {
                    why.at(
                        &engine.dir.path_of(FileKind::Segment.numbered(place.segment)),
                        place.offset.into(),
                    )
                })?;
            }
            applied = waiter.frame_count;
            waiter.settle(live);
        }
        self.globals = live.projections.globals;
        Ok(())
    }

    /// Called a few times a second. Syncs buffered writes, and vouches for an idle log.
    pub fn tick(&mut self, engine: &Engine) {
        let was_busy = std::mem::take(&mut self.is_busy);
        let ticked = match was_busy {
            true => self.log.sync().and_then(|()| self.log.check_in_place()),
            false => self.log.check_in_place().and_then(|()| self.log.vouch()),
        };
        if ticked.is_err() {
            self.publish_failure(engine);
        }
    }

    /// Makes the active segment an empty one, and returns its number.
    pub fn seal(&mut self, engine: &Engine) -> Result<u64> {
        let sealed = self.log.seal().inspect_err(|_| self.publish_failure(engine))?;
        engine.change(|live| Ok(shelve(&mut self.log, live)))?;
        Ok(sealed)
    }

    pub fn log_end(&self) -> Place {
        self.log.end()
    }

    fn publish_failure(&self, engine: &Engine) {
        let is_overwritten = engine.dir.lost_claim() == Some(ClaimLost::Overwritten);
        let mut live = engine.live.write();
        live.write_failure = self.log.check().err();
        // Reads would give old data, or whatever the files now hold.
        live.is_whole &= !is_overwritten;
    }

    pub fn close(self) -> Result<()> {
        self.log.close()
    }
}

/// Puts the segments that the log has started on the shelf. Returns whether there were any.
fn shelve(log: &mut Log, live: &mut Live) -> bool {
    let has_any = !log.started.is_empty();
    for segment in log.started.drain(..) {
        Arc::make_mut(&mut live.shelf).segments.insert(segment.number, segment);
    }
    has_any
}
