//! The way in for every write: through the queue, or straight to the committer when that is idle.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use super::{
    committer::Committer,
    group_writer::{Counters, GroupWriter, Neighbours},
    log_bound::LogBound,
    long_reads::LongReads,
    queue::{Job, Queue},
    slowed_writes::SlowedWrites,
};
use crate::{
    Error, Result,
    engine::{Options, live::Live},
    files::log::Log,
    operations::{Command, Reply},
    primitives::{FairMutex, MutexGuard},
};

pub(in crate::engine) struct Writer {
    queue: Arc<Queue>,
    pub bound: Arc<LogBound>,
    /// `None` in a store that is read-only or closed.
    committer: FairMutex<Option<Committer>>,
    counters: Arc<Counters>,
    neighbours: Neighbours,
    is_buffered: bool,
    is_driven: bool,
    id_cache_bytes: usize,
}

/// While this exists, nobody else commits.
pub(in crate::engine) struct Paused<'a> {
    writer: &'a Writer,
    committer: MutexGuard<'a, Option<Committer>>,
}

impl Writer {
    /// A writer that takes nothing until it is [given a log](Paused::start).
    pub fn new(neighbours: Neighbours, options: &Options) -> Self {
        let queue = Arc::<Queue>::default();
        Self {
            bound: Arc::new(LogBound::new(queue.clone(), options.compact_after_memory_bytes())),
            queue,
            committer: FairMutex::new(None),
            counters: Arc::default(),
            neighbours,
            is_buffered: options.durability == crate::Durability::Buffered,
            is_driven: options.is_driven,
            id_cache_bytes: options.id_cache_bytes(),
        }
    }

    /// Queues a command, and waits for its reply.
    pub async fn submit(&self, command: Command) -> Result<Reply> {
        self.queue.push(command).await?.reply().await
    }

    /// As [`Writer::submit`], blocking the thread. A caller that finds the committer idle commits
    /// for itself, which saves waking two threads.
    pub fn submit_blocking(&self, command: Command) -> Result<Reply> {
        if let Some(mut guard) = self.committer.try_lock()
            && self.queue.is_idle()
            && let Some(committer) = &mut *guard
        {
            let (job, receiver) = Job::new(command);
            committer.commit_queued(Some(job));
            // A write that was set aside is decided later, by whoever has the committer then.
            drop(guard);
            return receiver.wait();
        }
        pollster::block_on(self.submit(command))
    }

    /// Sleeps until commands are queued or `timeout` passes. Returns whether the queue is still open.
    pub fn wait_for_commands(&self, timeout: Duration) -> bool {
        self.queue.wait(timeout)
    }

    /// Commits whatever is queued and need not wait for compaction, as one group.
    pub fn commit_queued(&self) {
        if (self.queue.take_wake_up() || self.bound.has_waiting_writes())
            && let Some(committer) = &mut *self.committer.lock()
        {
            committer.commit_queued(None);
        }
    }

    /// Syncs buffered writes, or marks an idle log as synced. Call it a few times a second.
    pub fn tick(&self) {
        if let Some(committer) = &mut *self.committer.lock() {
            committer.groups.tick();
            committer.slowed.drop_withdrawn();
        }
    }

    /// Waits for the open group to end, and keeps the next from starting.
    pub fn pause(&self) -> Paused<'_> {
        Paused { writer: self, committer: self.committer.lock() }
    }

    /// How many records have been written since the store was opened.
    pub fn record_count(&self) -> u64 {
        self.counters.records.load(Relaxed)
    }

    /// How many groups those records were written in.
    pub fn group_count(&self) -> u64 {
        self.counters.groups.load(Relaxed)
    }

    /// Refuses new commands. Those that are queued stay.
    pub fn close_queue(&self) {
        self.queue.close();
    }

    /// Commits what is still queued or slowed, and closes the log.
    pub fn close(&self) -> Result<()> {
        self.commit_queued();
        self.committer.lock().take().map_or(Ok(()), Committer::close)
    }

    /// After a panic, fails every queued command, and writes nothing more.
    pub fn abandon(&self) {
        self.queue.close();
        self.queue.drain(drop);
        self.committer.lock().take();
    }
}

impl Paused<'_> {
    /// Starts writing to a log that has just been opened. `live` must hold what the log has.
    pub fn start(&mut self, log: Log, live: &mut Live) {
        let Writer { queue, bound, counters, neighbours, is_buffered, id_cache_bytes, .. } =
            self.writer;
        let group = GroupWriter::new(
            log,
            live,
            neighbours.clone(),
            counters.clone(),
            queue.clone(),
            bound.clone(),
        );
        let group = if *is_buffered { group.buffered() } else { group };
        // The commands that a stopped committer had set aside are decided by this one.
        let (slowed, long_reads) = match self.committer.take() {
            Some(stopped) => (stopped.slowed, stopped.long_reads),
            None => (
                SlowedWrites::new(
                    bound.clone(),
                    queue.clone(),
                    neighbours.compaction_signal.clone(),
                ),
                LongReads::new(queue.clone(), self.writer.is_driven),
            ),
        };
        *self.committer =
            Some(Committer::new(group, queue.clone(), slowed, long_reads, *id_cache_bytes));
    }

    /// `None` in a store that is read-only or closed.
    pub fn committer(&mut self) -> Option<&mut Committer> {
        self.committer.as_mut()
    }

    /// As [`Paused::committer`], in a store that is known not to be read-only.
    pub fn open_committer(&mut self) -> Result<&mut Committer> {
        self.committer().ok_or(Error::Closed)
    }
}
