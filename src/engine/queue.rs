//! The commands that wait for the committer, bounded in bytes.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Semaphore, oneshot};

use crate::{Error, Result, command::Command, op::Reply};

/// Callers wait while this much is queued. A larger command waits until it is alone.
const QUEUE_BYTES: usize = 128 << 20;

pub(super) struct Job {
    pub command: Command,
    pub reply: oneshot::Sender<Result<Reply>>,
}

pub(super) struct Queue {
    inner: Mutex<Inner>,
    has_jobs: Condvar,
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
        Self {
            inner: Mutex::default(),
            has_jobs: Condvar::new(),
            room: Semaphore::new(QUEUE_BYTES),
        }
    }
}

impl Queue {
    /// Queues a command, and returns where its reply will arrive.
    pub async fn push(&self, command: Command) -> Result<oneshot::Receiver<Result<Reply>>> {
        let size_bytes = command.size_bytes().min(QUEUE_BYTES);
        self.room.acquire_many(size_bytes as u32).await.map_err(|_| Error::Closed)?.forget();
        let (reply, receiver) = oneshot::channel();
        let mut inner = self.inner.lock();
        if inner.is_closed {
            return Err(Error::Closed);
        }
        inner.size_bytes += size_bytes;
        inner.jobs.push(Job { command, reply });
        drop(inner);
        self.has_jobs.notify_one();
        Ok(receiver)
    }

    /// Whether a command may be committed ahead of the queue without overtaking another.
    pub fn is_idle(&self) -> bool {
        let inner = self.inner.lock();
        inner.jobs.is_empty() && !inner.is_closed
    }

    /// Sleeps until there are jobs or `timeout` passes. Returns whether the queue is still open.
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut inner = self.inner.lock();
        self.has_jobs.wait_while_for(
            &mut inner,
            |inner| inner.jobs.is_empty() && !inner.is_closed,
            timeout,
        );
        !inner.is_closed
    }

    /// Hands every queued job to `commit`, frees their room, and returns how many there were.
    pub fn drain(&self, commit: impl FnOnce(Vec<Job>)) -> usize {
        let mut inner = self.inner.lock();
        let count = inner.jobs.len();
        if count == 0 {
            return 0;
        }
        let next = Vec::with_capacity(count.min(1024));
        let (jobs, size_bytes) =
            (std::mem::replace(&mut inner.jobs, next), std::mem::take(&mut inner.size_bytes));
        drop(inner);
        commit(jobs);
        self.room.add_permits(size_bytes);
        count
    }

    pub fn len(&self) -> usize {
        self.inner.lock().jobs.len()
    }

    pub fn close(&self) {
        self.inner.lock().is_closed = true;
        self.room.close();
        self.has_jobs.notify_all();
    }
}
