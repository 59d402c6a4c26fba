//! Sends concurrent appends in one request. An append that is alone waits for nothing.

use std::{
    collections::VecDeque,
    io::Write,
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use sessiondb::{
    Error,
    op::{Reply, Request, Stamp},
};
use tokio::sync::{Semaphore, oneshot};

use super::{Attempt, Link, Outgoing};
use crate::wire;

/// With this many requests on their way, further appends gather for the next.
const IN_FLIGHT: usize = 2;
const CALL_BYTES: usize = 32 << 10;
const CALLS: usize = 128;

type Waiting = (Outgoing, oneshot::Sender<Attempt>);

pub(super) struct Batcher {
    /// The appends that wait, and how many tasks are sending.
    queue: Mutex<(VecDeque<Waiting>, usize)>,
    /// A permit for each append that may be queued or on its way.
    pub room: Semaphore,
}

impl Batcher {
    pub fn new() -> Self {
        Self { queue: Mutex::default(), room: Semaphore::new((IN_FLIGHT + 1) * CALLS) }
    }

    pub fn takes(call: &Outgoing) -> bool {
        matches!(*call.request, Request::Append(_)) && call.body.len() <= CALL_BYTES
    }

    pub async fn attempt(&self, link: &Arc<Link>, call: Outgoing) -> Attempt {
        let (sender, receiver) = oneshot::channel();
        {
            let (waiting, senders) = &mut *self.queue.lock().expect("no holder panics");
            waiting.push_back((call, sender));
            if *senders < IN_FLIGHT {
                *senders += 1;
                tokio::spawn(send_all(link.clone()));
            }
        }
        receiver
            .await
            .unwrap_or_else(|_| Attempt::Lost("the batch's reply has too few answers".into()))
    }

    /// The next batch. With none, the task that asks is no longer counted.
    fn next(&self) -> Option<Vec<Waiting>> {
        let (waiting, senders) = &mut *self.queue.lock().expect("no holder panics");
        *senders -= usize::from(waiting.is_empty());
        (!waiting.is_empty()).then(|| waiting.drain(..waiting.len().min(CALLS)).collect())
    }
}

async fn send_all(link: Arc<Link>) {
    loop {
        // Lets the appends that are about to be made join in.
        tokio::task::yield_now().await;
        let Some(batch) = link.batcher.as_ref().and_then(Batcher::next) else { return };
        let (calls, senders): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let attempts = match calls.as_slice() {
            [call] => vec![link.attempt_alone(call.clone()).await],
            _ => match send(&link, &calls).await {
                Ok(attempts) => attempts,
                // The batch may be too large for the server or a proxy, where each append is not.
                Err(Attempt::Blocked(_)) => {
                    join_all(calls.into_iter().map(|call| link.attempt_alone(call))).await
                }
                Err(attempt) => vec![attempt; calls.len()],
            },
        };
        senders.into_iter().zip(attempts).for_each(|(sender, attempt)| drop(sender.send(attempt)));
    }
}

async fn send(link: &Link, calls: &[Outgoing]) -> Result<Vec<Attempt>, Attempt> {
    let mut body = Vec::with_capacity(calls.iter().map(|call| call.body.len() + 128).sum());
    for (index, call) in calls.iter().enumerate() {
        let (request, stamp, call) = (&call.request, call.stamp(), &call.body);
        let (start, op, id) = (
            if index == 0 { '[' } else { ',' },
            request.name(),
            stamp.request_id.unwrap_or_default(),
        );
        let age = stamp.first_sent_ago.map_or("null".into(), |age| age.as_millis().to_string());
        let _ = write!(
            body,
            r#"{start}{{"op":"{op}","idempotency_key":"{id:032x}","retry_age_ms":{age},"body":"#
        );
        body.extend_from_slice(call);
        body.push(b'}');
    }
    body.push(b']');
    let body = link.exchange(wire::BATCH, body.into(), Stamp::default(), false).await?;
    let senseless = |error: &dyn std::fmt::Display| {
        Attempt::Done(Err(Error::OutcomeUnknown(format!("the reply makes no sense: {error}"))))
    };
    let answers: Vec<wire::Answer<'_>> =
        serde_json::from_slice(&body).map_err(|error| senseless(&error))?;
    let attempt = |(answer, call): (wire::Answer<'_>, &Outgoing)| match answer {
        wire::Answer::Result(json) => Reply::from_json(call.request.name(), json.get())
            .map_or_else(|e| senseless(&e), |r| Ok(r).into()),
        wire::Answer::Error(problem) => Err(problem.detail).into(),
    };
    Ok(answers.into_iter().zip(calls).map(attempt).collect())
}
