//! The commands that wait for the committer, bounded in bytes.

use std::time::Duration;

use tokio::sync::{
    Semaphore,
    oneshot::{self, error::TryRecvError},
};

use crate::{
    Error, Result,
    operations::{Command, Reply},
    primitives::Monitor,
};

/// Callers wait while this much is queued. A larger command waits until it is alone.
const QUEUE_BYTES: usize = 128 << 20;

/// A command, and where to send its reply.
pub(in crate::engine) struct Job {
    pub(super) command: Command,
    pub(super) reply: ReplySender,
}

pub(super) struct ReplySender(oneshot::Sender<Result<Reply>>);
pub(super) struct ReplyReceiver(oneshot::Receiver<Result<Reply>>);

impl Job {
    pub(super) fn new(command: Command) -> (Self, ReplyReceiver) {
        let (sender, receiver) = oneshot::channel();
        (Self { command, reply: ReplySender(sender) }, ReplyReceiver(receiver))
    }
}

impl ReplySender {
    /// A caller that has gone away gets no reply, and has its write all the same.
    pub fn send(self, reply: Result<Reply>) {
        let _ = self.0.send(reply);
    }

    /// Whether the caller has gone away.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_closed()
    }
}

impl ReplyReceiver {
    pub async fn reply(self) -> Result<Reply> {
        self.0.await.unwrap_or_else(|_| Err(store_stopped()))
    }

    /// As [`ReplyReceiver::reply`], blocking the thread. It is quick if the reply has been sent.
    pub fn wait(mut self) -> Result<Reply> {
        match self.0.try_recv() {
            Ok(reply) => reply,
            Err(TryRecvError::Empty) => pollster::block_on(self.reply()),
            Err(TryRecvError::Closed) => Err(store_stopped()),
        }
    }

    /// The reply to a job whose group has ended.
    pub fn sent_reply(mut self) -> Result<Reply> {
        self.0.try_recv().unwrap_or_else(|_| Err(store_stopped()))
    }
}

fn store_stopped() -> Error {
    Error::OutcomeUnknown("the store stopped while it was working".into())
}

pub(super) struct Queue {
    queued: Monitor<Queued>,
    /// One permit for each byte that may still be queued.
    free_bytes: Semaphore,
}

#[derive(Default)]
struct Queued {
    jobs: Vec<Job>,
    size_bytes: usize,
    is_closed: bool,
    is_woken: bool,
}

impl Default for Queue {
    fn default() -> Self {
        Self { queued: Monitor::default(), free_bytes: Semaphore::new(QUEUE_BYTES) }
    }
}

impl Queue {
    /// Queues a command once there is room, and returns where its reply will arrive.
    pub async fn push(&self, command: Command) -> Result<ReplyReceiver> {
        // A replica bounds its own commands, and none of them may wait while a later one goes ahead.
        let size_bytes =
            if command.stamp.order.is_some() { 0 } else { command.size_bytes.min(QUEUE_BYTES) };
        self.free_bytes.acquire_many(size_bytes as u32).await.map_err(|_| Error::Closed)?.forget();
        let (job, receiver) = Job::new(command);
        self.queued.change(|queued| {
            if queued.is_closed {
                return Err(Error::Closed);
            }
            queued.size_bytes += size_bytes;
            queued.jobs.push(job);
            Ok(receiver)
        })
    }

    pub fn len(&self) -> usize {
        self.queued.look(|queued| queued.jobs.len())
    }

    /// Whether a command may be committed ahead of the queue without overtaking another.
    pub fn is_idle(&self) -> bool {
        self.queued.look(|queued| queued.jobs.is_empty() && !queued.is_closed)
    }

    /// Whether there are jobs, or [`Queue::wake`] has been called since this last was.
    pub fn take_wake_up(&self) -> bool {
        self.queued.look(|queued| std::mem::take(&mut queued.is_woken) || !queued.jobs.is_empty())
    }

    /// Ends [`Queue::wait`], though there may be no job, because a command that was set aside may go on.
    pub fn wake(&self) {
        self.queued.change(|queued| queued.is_woken = true);
    }

    /// Sleeps until there are jobs or `timeout` passes. Returns whether the queue is still open.
    pub fn wait(&self, timeout: Duration) -> bool {
        self.queued
            .wait(timeout, |queued| queued.is_woken || !queued.jobs.is_empty() || queued.is_closed);
        self.queued.look(|queued| !queued.is_closed)
    }

    /// Hands each queued job to `take`, then frees their room, and returns how many there were.
    pub fn drain(&self, take: impl FnMut(Job)) -> usize {
        let (jobs, size_bytes) = self.queued.look(|queued| {
            let next = Vec::with_capacity(queued.jobs.len().min(1024));
            (std::mem::replace(&mut queued.jobs, next), std::mem::take(&mut queued.size_bytes))
        });
        let count = jobs.len();
        jobs.into_iter().for_each(take);
        self.free_bytes.add_permits(size_bytes);
        count
    }

    pub fn close(&self) {
        self.queued.change(|queued| queued.is_closed = true);
        self.free_bytes.close();
    }
}
