//! The appends that wait to be sent in a batch.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard},
};

use sessiondb::{Result, transport::Reply};
use tokio::sync::oneshot;

use super::Call;

/// The most calls that the client puts in one batch.
pub(super) const BATCH_CALLS: usize = 128;
/// The most tasks that send batches at once. While all are busy, appends gather for the next batch.
const MOST_SENDERS: usize = 2;
const MOST_QUEUED_CALLS: usize = 2048;

pub(super) type ReplySender = oneshot::Sender<Result<Reply>>;

pub(super) struct QueuedCall {
    pub call: Call,
    pub reply_to: ReplySender,
}

/// What became of a call that was offered to the queue.
pub(super) enum Pushed {
    /// A task that is running will send it.
    Queued,
    /// It is queued, and the caller must start a task that calls [`BatchQueue::next_batch`] until
    /// that returns `None`.
    NeedsSender,
    /// The queue is full, and gives the call back.
    Full(Box<QueuedCall>),
}

#[derive(Default)]
pub(crate) struct BatchQueue(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    calls: VecDeque<QueuedCall>,
    /// How many tasks are sending batches. It is at least 1 while there are calls.
    sender_count: usize,
}

impl BatchQueue {
    pub(super) fn push(&self, call: QueuedCall) -> Pushed {
        let mut contents = self.lock();
        if contents.calls.len() >= MOST_QUEUED_CALLS {
            return Pushed::Full(Box::new(call));
        }
        contents.calls.push_back(call);
        if contents.sender_count == MOST_SENDERS {
            return Pushed::Queued;
        }
        contents.sender_count += 1;
        Pushed::NeedsSender
    }

    /// The oldest calls. If there are none, the task that asks stops counting as a sender, and must end.
    pub(super) fn next_batch(&self) -> Option<Vec<QueuedCall>> {
        let mut contents = self.lock();
        if contents.calls.is_empty() {
            contents.sender_count -= 1;
            return None;
        }
        let count = contents.calls.len().min(BATCH_CALLS);
        Some(contents.calls.drain(..count).collect())
    }

    pub(super) fn take_all(&self) -> VecDeque<QueuedCall> {
        std::mem::take(&mut self.lock().calls)
    }

    pub(super) fn len(&self) -> usize {
        self.lock().calls.len()
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("no thread panics with the lock")
    }
}
