//! Decides commands, one at a time, into the open group.

use std::sync::Arc;

use super::{
    event_ids::EventIds,
    group_window::GroupWindow,
    group_writer::GroupWriter,
    long_reads::{LongReads, Resumed},
    queue::{Job, Queue, ReplyReceiver},
    slowed_writes::SlowedWrites,
    turn::{Reading, Turn, TurnEnd},
    waiter::Waiter,
};
use crate::{
    Error, Result, SessionKey, Timestamp,
    files::{SegmentNumber, log::LogAddress},
    operations::{Command, Reply},
};

pub(in crate::engine) struct Committer {
    pub(super) groups: GroupWriter,
    queue: Arc<Queue>,
    pub(super) slowed: SlowedWrites,
    pub(super) long_reads: LongReads,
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
        long_reads: LongReads,
        id_cache_bytes: usize,
    ) -> Self {
        let event_ids = EventIds::new(id_cache_bytes);
        Self {
            groups,
            queue,
            slowed,
            long_reads,
            event_ids,
            concurrency: 0,
            not_before: Timestamp::MIN,
        }
    }

    /// Commits the engine's own commands, ahead of any that are queued, and returns their replies.
    pub fn commit(&mut self, commands: Vec<Command>) -> Result<Vec<Reply>> {
        let (jobs, receivers): (Vec<_>, Vec<_>) = commands.into_iter().map(Job::new).unzip();
        jobs.into_iter().for_each(|job| self.decide(job, Reading::Here));
        self.end_group();
        receivers.into_iter().map(ReplyReceiver::sent_reply).collect()
    }

    /// Commits the slowed writes that the log has room for, `own` and the queued commands. If more
    /// callers were seen last time, it first waits a moment for them, so that they share this sync.
    pub fn commit_queued(&mut self, own: Option<Job>) {
        let mut window = GroupWindow::new(self.concurrency, self.groups.last_sync().duration);
        let mut count = usize::from(own.is_some());
        while let Some(resumed) = self.long_reads.next_finished() {
            count += self.resume(resumed);
        }
        while let Some(job) = self.slowed.take_ready(&self.groups) {
            self.add(self.with_present_time(job));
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
        self.slowed.take_all().into_iter().for_each(|job| self.add(self.with_present_time(job)));
        self.finish_long_reads();
        self.end_group();
        self.groups.close()
    }

    /// Whether a write of this session's user has been slowed or set aside.
    pub fn has_waiting_write_of(&self, key: &SessionKey) -> bool {
        self.slowed.has_write_of(key) || self.long_reads.has_write_of(key)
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

    /// Decides a caller's command, unless it has to wait for a long read.
    fn add(&mut self, job: Job) {
        if self.long_reads.is_full() {
            self.finish_long_reads();
        }
        self.decide_in_turn(job);
        if self.long_reads.is_driven && !self.long_reads.is_empty() {
            self.finish_long_reads();
        }
    }

    fn decide_in_turn(&mut self, job: Job) {
        let Some(job) = self.long_reads.hold_if_behind(job) else { return };
        // A replica applies all writes in one order, so none may be set aside.
        let reading = match job.command.stamp.order {
            Some(_) => Reading::Here,
            None => Reading::ElsewhereIfLong,
        };
        self.decide(job, reading);
    }

    /// Decides the commands that were set aside for a read, and returns how many there were.
    fn resume(&mut self, Resumed { mut jobs, read }: Resumed) -> usize {
        let count = jobs.len();
        if let Some(first) = jobs.pop_front() {
            self.decide(
                self.with_present_time(first),
                read.map_or(Reading::Here, Reading::Finished),
            );
        }
        jobs.into_iter().for_each(|job| self.decide_in_turn(self.with_present_time(job)));
        count
    }

    /// A command that has waited takes effect now, so its session's idle time must count from now. In
    /// a driven store no command waits.
    fn with_present_time(&self, mut job: Job) -> Job {
        if job.command.stamp.now.is_none() && !self.long_reads.is_driven {
            job.command.now = self.groups.now();
        }
        job
    }

    /// Waits until no command is set aside.
    fn finish_long_reads(&mut self) {
        // The open group has no reason to wait.
        self.groups.finish();
        while let Some(resumed) = self.long_reads.wait_for_next() {
            self.resume(resumed);
        }
    }

    fn decide(&mut self, mut job: Job, reading: Reading) {
        job.command.now = job.command.now.max(self.not_before);
        let turn = Turn::new(&mut self.groups, &mut self.event_ids, reading);
        let (answer, has_records) = match turn.run(&job.command) {
            TurnEnd::Decided { answer, has_records } => (answer, has_records),
            TurnEnd::NeedsRead(read) => return self.long_reads.set_aside(job, read),
        };
        let Job { command, reply } = job;
        if let Err(error @ (Error::Io { .. } | Error::Corrupt { .. })) = &answer
            && command.stamp.order.is_some()
        {
            // Other replicas will apply the write that has failed here, so no later one may be stored.
            self.groups.stop(error);
        }
        self.groups.add(Waiter::new(command.key, has_records, answer, reply));
    }
}
