//! The commands that wait for the committer, bounded in bytes.

use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

use crate::{Error, Result, command::Command, op::Reply, sync::Monitor};

/// Callers wait while this much is queued. A larger command waits until it is alone.
const QUEUE_BYTES: usize = 128 << 20;

pub(super) struct Job {
    pub command: Command,
    pub reply: oneshot::Sender<Result<Reply>>,
}

impl Job {
    /// A job, and where its reply will arrive.
    pub fn new(command: Command) -> (Self, oneshot::Receiver<Result<Reply>>) {
        let (reply, receiver) = oneshot::channel();
        (Self { command, reply }, receiver)
    }
}

pub(super) struct Queue {
    inner: Monitor<Inner>,
    room: Semaphore,
}

#[derive(Default)]
struct Inner {
    jobs: Vec<Job>,
    size_bytes: usize,
    is_closed: bool,
}

impl Default for Queue {
    fn default() -> Self {
        Self { inner: Monitor::default(), room: Semaphore::new(QUEUE_BYTES) }
    }
}

impl Queue {
    /// Queues a command, and returns where its reply will arrive.
    pub async fn push(&self, command: Command) -> Result<oneshot::Receiver<Result<Reply>>> {
        // A replica bounds its own commands, and none of them may wait while a later one goes ahead.
        let size_bytes =
            if command.stamp.order.is_some() { 0 } else { command.size_bytes().min(QUEUE_BYTES) };
        self.room.acquire_many(size_bytes as u32).await.map_err(|_| Error::Closed)?.forget();
        let (job, receiver) = Job::new(command);
        self.inner.change(|inner| {
            if inner.is_closed {
                return Err(Error::Closed);
            }
            inner.size_bytes += size_bytes;
            inner.jobs.push(job);
            Ok(receiver)
        })
    }

    pub fn len(&self) -> usize {
        self.inner.look(|inner| inner.jobs.len())
    }

    /// Whether a command may be committed ahead of the queue without overtaking another.
    pub fn is_idle(&self) -> bool {
        self.inner.look(|inner| inner.jobs.is_empty() && !inner.is_closed)
    }

    /// Sleeps until there are jobs or `timeout` passes. Returns whether the queue is still open.
    pub fn wait(&self, timeout: Duration) -> bool {
        self.inner.wait(timeout, |inner| !inner.jobs.is_empty() || inner.is_closed);
        self.inner.look(|inner| !inner.is_closed)
    }

    /// Hands every queued job to `commit`, frees their room, and returns how many there were.
    pub fn drain(&self, commit: impl FnOnce(Vec<Job>)) -> usize {
        let (jobs, size_bytes) = self.inner.look(|inner| {
            let next = Vec::with_capacity(inner.jobs.len().min(1024));
            (std::mem::replace(&mut inner.jobs, next), std::mem::take(&mut inner.size_bytes))
        });
        let count = jobs.len();
        commit(jobs);
        self.room.add_permits(size_bytes);
        count
    }

    pub fn close(&self) {
        self.inner.change(|inner| inner.is_closed = true);
        self.room.close();
    }
}
