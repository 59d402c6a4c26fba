//! Starts a call on its way: in a batch if it is a small append, and else as a task of its own.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use sessiondb::{Error, Result, transport::{GroupWindow, Reply, Request}, op::{Pending}};
use tokio::sync::oneshot;

use super::{Attempt, Outgoing, retry::retry};
use crate::{
    Connect,
    process::{detached, runtime},
};

/// With this many batches on their way, further appends gather for the next.
const IN_FLIGHT: usize = 2;
const CALL_BYTES: usize = 32 << 10;
const BATCH_CALLS: usize = 128;
const WAITING_CALLS: usize = 2048;

/// A process's way to a store, whoever serves that at the moment.
pub(crate) trait Route: Send + Sync + 'static {
    fn settings(&self) -> &Connect;

    /// The queue for whoever serves now. One behind a server that stalls must hold up no later call.
    fn waiting(&self) -> &Arc<Waiting>;

    /// Makes one attempt at each of `calls`, of which several are all writes.
    fn attempt(self: &Arc<Self>, calls: &[Outgoing]) -> impl Future<Output = Vec<Attempt>> + Send;
}

type Queued = (Outgoing, oneshot::Sender<Result<Reply>>);

/// The appends that wait for a batch, and how many tasks are sending.
#[derive(Default)]
pub(crate) struct Waiting(Mutex<(VecDeque<Queued>, usize)>);

impl Waiting {
    fn lock(&self) -> MutexGuard<'_, (VecDeque<Queued>, usize)> {
        self.0.lock().expect("no holder panics")
    }

    fn len(&self) -> usize {
        self.lock().0.len()
    }

    /// The next batch. With none, the task that asks is no longer counted.
    fn next(&self) -> Option<Vec<Queued>> {
        let (queue, senders) = &mut *self.lock();
        *senders -= usize::from(queue.is_empty());
        (!queue.is_empty()).then(|| queue.drain(..queue.len().min(BATCH_CALLS)).collect())
    }
}

/// Once the result has been polled, the call goes on to its end whatever the caller does.
pub(crate) fn start(route: Arc<impl Route>, call: Outgoing) -> Pending<Reply> {
    Box::pin(async move {
        match enqueue(&route, call) {
            Ok(reply) => reply.await.map_err(|error| Error::OutcomeUnknown(error.to_string()))?,
            Err(call) => detached(retry(route, *call, None)).await,
        }
    })
}

/// Gives the call back if it has to go alone.
fn enqueue(
    route: &Arc<impl Route>,
    call: Outgoing,
) -> Result<oneshot::Receiver<Result<Reply>>, Box<Outgoing>> {
    let is_small_append =
        matches!(call.request, Request::Append(_)) && call.body.len() <= CALL_BYTES;
    if !is_small_append || !route.settings().is_batching {
        return Err(call.into());
    }
    let waiting = route.waiting();
    let mut guard = waiting.lock();
    let (queue, senders) = &mut *guard;
    if queue.len() >= WAITING_CALLS {
        return Err(call.into());
    }
    let (sender, receiver) = oneshot::channel();
    queue.push_back((call, sender));
    if *senders < IN_FLIGHT {
        *senders += 1;
        drop(guard);
        runtime().spawn(send_all(route.clone(), waiting.clone()));
    }
    Ok(receiver)
}

async fn send_all(route: Arc<impl Route>, waiting: Arc<Waiting>) {
    let go_alone = |(call, reply): Queued, first: Option<Attempt>| {
        let retrying = retry(route.clone(), call, first);
        tokio::spawn(async { drop(reply.send(retrying.await)) });
    };
    while let Some(batch) = waiting.next() {
        let (calls, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let (start, attempts) = (Instant::now(), route.attempt(&calls).await);
        let expected = BATCH_CALLS.min(calls.len() + waiting.len());
        // Behind a server that stalls, each batch would add its time limit to the wait of the next.
        if !attempts.iter().any(Attempt::is_done) {
            let stranded = std::mem::take(&mut waiting.lock().0);
            stranded.into_iter().for_each(|queued| go_alone(queued, None));
        }
        for ((call, reply), attempt) in calls.into_iter().zip(replies).zip(attempts) {
            match attempt {
                Attempt::Done(Ok(answer)) => drop(reply.send(Ok(answer))),
                failed => go_alone((call, reply), Some(failed)),
            }
        }
        GroupWindow::new(expected, start.elapsed()).wait(|| waiting.len()).await;
    }
}
