//! Reads the stream in order, and folds it into the node's store.

use std::{convert::Infallible, task::Poll, time::Duration};

use async_nats::jetstream::consumer::{
    DeliverPolicy,
    push::{Ordered, OrderedConfig},
};
use futures_util::{StreamExt, poll};
use sessiondb::{
    Error, Result, Store,
    op::{self, Effect, Pending, Reply, Request, Stamp},
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    blocking, failed,
    message::{self, MOST_DELAY},
    node::Shared,
    publisher::{Applied, Waiter},
};

/// With no delivery for this long of a message that exists, the subscription is made anew.
const SILENCE: Duration = Duration::from_millis(500);

/// Stores that `store` has every message before `next`, and syncs it.
pub(crate) async fn mark(store: &Store, next: u64) -> Result<()> {
    let stamp = Stamp { order: Some(message::order(next, 0)), ..Stamp::default() };
    store.backend().call(op::Flush {}.into(), stamp).await?;
    store.flush().await
}

/// A message, put together from its parts.
struct Whole {
    /// The sequences of its first part, and of the part after its last.
    sequences: std::ops::Range<u64>,
    payload: Vec<u8>,
}

impl Shared {
    pub async fn follow(&self) {
        while !self.progress.is_lost() {
            let Err(error) = self.follow_until_failure().await;
            self.progress.report(&error);
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn follow_until_failure(&self) -> Result<Infallible> {
        let store = self.catch_up().await?;
        let stored = store.stats().await?.order;
        let mut parts = self.subscribe().await?;
        let mut whole =
            Whole { sequences: self.progress.next()..self.progress.next(), payload: Vec::new() };
        loop {
            let was_behind = self.progress.is_behind();
            let part = match timeout(SILENCE, parts.next()).await {
                Err(_) if !was_behind => continue,
                Err(_) | Ok(None) => {
                    return Err(Error::Unavailable("the stream delivers nothing".into()));
                }
                Ok(Some(part)) => part.map_err(failed("read the stream"))?,
            };
            let info = part.info().map_err(failed("read the stream"))?;
            if info.stream_sequence != whole.sequences.end || self.progress.is_lost() {
                return Err(Error::Unavailable(format!(
                    "the stream lacks message {}",
                    whole.sequences.end
                )));
            }
            let last = message::read_headers(part.headers.as_ref(), info.stream_sequence)?;
            whole.payload.extend_from_slice(&part.payload);
            whole.sequences.end += 1;
            if let Some((id, sent)) = last {
                // Both times are in the stream, so all nodes agree on this.
                let delay_seconds = info.published.unix_timestamp() as f64 - sent;
                let is_timely = delay_seconds.abs() < MOST_DELAY.as_secs_f64();
                let waiters = self.publisher.take_waiters(id);
                let next = whole.sequences.end;
                let replies = if is_timely {
                    self.apply(&store, &whole, stored, waiters.is_some()).await?
                } else {
                    Vec::new()
                };
                self.progress.move_to(next);
                if let Some(waiters) = waiters {
                    let refusal = (!is_timely).then(|| lateness(delay_seconds, &waiters));
                    self.note_own_message(refusal.as_ref());
                    answer(waiters, refusal.map_or(Ok(replies), Err), next);
                }
                whole = Whole { sequences: next..next, payload: Vec::new() };
            }
        }
    }

    /// A message of this node's has come through, and was applied unless there is a `refusal`.
    fn note_own_message(&self, refusal: Option<&Error>) {
        let Some(refusal) = refusal else { return self.progress.recovered() };
        self.progress.report(refusal);
        // The wall clock may have been put right since the node's own clock was set.
        self.clock.reset();
    }

    /// The store, in a state from which the stream goes on.
    async fn catch_up(&self) -> Result<Store> {
        let store = match self.local().ok() {
            Some(store) if store.stats().await.is_ok_and(|stats| stats.write_failure.is_none()) => {
                Some(store)
            }
            _ => self.reopen().await?,
        };
        let first = self.cluster.state().await?.first_sequence;
        if let Some(store) = store.filter(|_| first <= self.progress.next()) {
            return Ok(store);
        }
        let (cluster, directory) = (&self.cluster, self.directory.clone());
        let newest =
            cluster.backups.newest(Some(&cluster.id)).await?.filter(|backup| backup.next >= first);
        let backup = newest.ok_or_else(|| {
            Error::Unavailable(format!(
                "the stream starts at message {first}, and no backup reaches that"
            ))
        })?;
        tracing::info!(backup.next, "starting from the newest backup");
        self.close_local().await;
        cluster.backups.download(&backup, directory.begin_restore(&cluster.id)?).await?;
        directory.set_membership(&cluster.id, false)?;
        self.reopen().await?.ok_or(Error::Closed)
    }

    async fn reopen(&self) -> Result<Option<Store>> {
        self.close_local().await;
        let directory = self.directory.clone();
        let Some(store) = blocking(move || directory.open()).await? else { return Ok(None) };
        self.progress.move_to(message::resume_at(store.stats().await?.order));
        *self.store.write() = Some(store.clone());
        Ok(Some(store))
    }

    async fn subscribe(&self) -> Result<Ordered> {
        let config = OrderedConfig {
            filter_subject: self.cluster.subject.clone(),
            deliver_subject: self.cluster.client.new_inbox(),
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.progress.next() },
            ..Default::default()
        };
        let consumer =
            self.cluster.stream.create_consumer(config).await.map_err(failed("read the stream"))?;
        consumer.messages().await.map_err(failed("read the stream"))
    }

    /// Applies those of a message's commands that come after the order `stored`.
    async fn apply(
        &self,
        store: &Store,
        whole: &Whole,
        stored: u64,
        is_own: bool,
    ) -> Result<Vec<Result<Reply>>> {
        let (mut calls, mut is_marked, mut is_purged) =
            (Vec::<Pending<Reply>>::new(), false, false);
        for (count, command) in (1..).zip(message::decode(&whole.payload)?) {
            let order = message::order(whole.sequences.start, count);
            let reply = match command {
                _ if order <= stored => {
                    Err(Error::OutcomeUnknown("the node has started again".into()))
                }
                Ok((request, stamp)) if request.access().effect == Effect::Write => {
                    let call = store.backend().call(request, Stamp { order: Some(order), ..stamp });
                    // The first poll queues a write. The runtime must not put one off for a later one.
                    let mut call = Box::pin(tokio::task::unconstrained(call));
                    match poll!(&mut call) {
                        Poll::Ready(reply) => reply,
                        Poll::Pending => {
                            calls.push(call);
                            continue;
                        }
                    }
                }
                Ok((request, _)) => {
                    is_marked = true;
                    is_purged |= matches!(request, Request::Purge(_));
                    Ok(Reply::Flush(()))
                }
                Err(error) => Err(error),
            };
            calls.push(Box::pin(std::future::ready(reply)));
        }
        let mut replies = Vec::with_capacity(calls.len());
        for call in calls {
            replies.push(call.await);
        }
        // A refusal is every node's answer. A failure is this node's alone.
        let may_have_failed = |reply: &Result<Reply>| {
            matches!(
                reply,
                Err(Error::Io { .. }
                    | Error::Corrupt { .. }
                    | Error::OutcomeUnknown(_)
                    | Error::Closed)
            )
        };
        if replies.iter().any(may_have_failed)
            && let Some(failure) = store.stats().await?.write_failure
        {
            return Err(Error::Unavailable(failure));
        }
        if is_marked {
            *self.last_trim.lock() = Some((whole.sequences.end, Instant::now()));
            mark(store, whole.sequences.end).await?;
        }
        if is_purged && !is_own {
            // If this fails, the store purges by itself when that is due.
            tokio::spawn(store.purge().into_future());
        }
        Ok(replies)
    }
}

/// Why a message of this node's was stored too long after, or before, the time that it gives.
fn lateness(delay_seconds: f64, waiters: &[Waiter]) -> Error {
    let was_slow = |waiter: &Waiter| waiter.queued.elapsed().as_secs_f64() + 1.0 >= delay_seconds;
    Error::Unavailable(if delay_seconds > 0.0 && waiters.iter().any(was_slow) {
        format!("a message took more than {MOST_DELAY:?} to reach the stream, and was dropped")
    } else {
        format!("this node's clock is more than {MOST_DELAY:?} off NATS's")
    })
}

/// `replies` are those to the message's commands, or else the reason why none was applied.
fn answer(waiters: Vec<Waiter>, replies: Result<Vec<Result<Reply>>>, next: u64) {
    let mut replies = replies.map(Vec::into_iter);
    for Waiter { has_command, done, .. } in waiters {
        let reply = match &mut replies {
            _ if !has_command => Ok(Reply::Flush(())),
            Ok(replies) => replies.next().unwrap_or_else(|| {
                Err(Error::Unavailable("the command could not be read back from the stream".into()))
            }),
            Err(refusal) => Err(refusal.clone()),
        };
        let _ = done.send(Applied { reply, next });
    }
}
