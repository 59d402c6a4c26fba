//! Starts a call: in a batch if it is a small append, and otherwise in a task of its own.

use std::{sync::Arc, time::Instant};

use sessiondb::{
    Error,
    op::Pending,
    transport::{GroupWindow, Reply, Request},
};
use tokio::sync::oneshot;

use super::{
    Attempt, Call, Route, is_answered,
    queue::{BATCH_CALLS, BatchQueue, Pushed, QueuedCall},
    retry::retry,
};
use crate::tasks::{run_to_completion, runtime};

/// A larger append is sent alone.
const LARGEST_BATCHED_BYTES: usize = 32 << 10;

/// The call starts when the result is first polled. From then on it runs to its end, even if the
/// caller drops the result.
pub(crate) fn dispatch(route: Arc<impl Route>, call: Call) -> Pending<Reply> {
    Box::pin(async move {
        let is_small_append =
            matches!(call.request, Request::Append(_)) && call.body.len() <= LARGEST_BATCHED_BYTES;
        if !is_small_append || !route.settings().is_batching {
            return run_to_completion(retry(route, call, None)).await;
        }
        let (reply_to, reply) = oneshot::channel();
        let queue = route.batch_queue();
        match queue.push(QueuedCall { call, reply_to }) {
            Pushed::Queued => {}
            Pushed::NeedsSender => {
                runtime().spawn(send_batches(route.clone(), queue.clone()));
            }
            Pushed::Full(queued) => finish_alone(&route, *queued, None),
        }
        reply.await.map_err(|error| Error::OutcomeUnknown(error.to_string()))?
    })
}

/// Sends one batch after another, until the queue is empty. A batch gets one attempt, and each call
/// that fails in it is retried alone.
async fn send_batches(route: Arc<impl Route>, queue: Arc<BatchQueue>) {
    while let Some(batch) = queue.next_batch() {
        let (calls, reply_senders): (Vec<_>, Vec<_>) =
            batch.into_iter().map(|queued| (queued.call, queued.reply_to)).unzip();
        let started = Instant::now();
        let attempts = route.attempt(&calls).await;
        let expected_calls = BATCH_CALLS.min(calls.len() + queue.len());
        if !attempts.iter().any(is_answered) {
            // The server may have stalled. Each later batch would then wait for those before it to
            // time out, so the queued calls go alone, and all wait at the same time.
            for queued in queue.take_all() {
                finish_alone(&route, queued, None);
            }
        }
        for ((call, reply_to), attempt) in calls.into_iter().zip(reply_senders).zip(attempts) {
            match attempt {
                // Sending fails only if the caller has stopped waiting.
                Ok(reply) => drop(reply_to.send(Ok(reply))),
                failed => finish_alone(&route, QueuedCall { call, reply_to }, Some(failed)),
            }
        }
        // The callers that were just answered usually append again at once. A short wait for them
        // makes the next batch as large as this one.
        GroupWindow::new(expected_calls, started.elapsed()).wait(|| queue.len()).await;
    }
}

/// Gives a call that was meant for a batch a task of its own.
fn finish_alone(route: &Arc<impl Route>, queued: QueuedCall, first_attempt: Option<Attempt>) {
    let QueuedCall { call, reply_to } = queued;
    let result = retry(route.clone(), call, first_attempt);
    runtime().spawn(async { drop(reply_to.send(result.await)) });
}
