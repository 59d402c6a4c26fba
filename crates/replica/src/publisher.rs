//! Publishes this node's commands, many to a message under load, and keeps those who wait for them.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use async_nats::{
    HeaderMap,
    jetstream::{publish::PublishAck, response::Response},
};
use bytes::Bytes;
use parking_lot::Mutex;
use sessiondb::{
    Error, Result, Timestamp,
    op::{Linger, Reply},
};
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot},
    time::{Instant, sleep, timeout},
};

use crate::{
    REQUEST_TIME, blocking, failed,
    message::{self, MOST_COMMANDS},
    node::Shared,
};

/// How many messages can be on their way: large ones, late ones, and one more.
pub(crate) const IN_FLIGHT: usize = 4;
/// Commands wait while this much is on its way.
const QUEUE_BYTES: usize = 256 << 20;
/// What a command takes beside its bytes.
const WAITER_BYTES: usize = 256;
/// Room for a message's headers, which count towards NATS's limit.
const HEADERS_BYTES: usize = 512;
/// JetStream's limit on the messages of an atomic batch.
const MOST_PARTS: usize = 1000;
/// How long to wait for an acknowledgement before publishing again.
const ACK_TIME: Duration = Duration::from_secs(1);
/// The longest that a message waits for this node to apply the one before.
const TURN_TIME: Duration = Duration::from_millis(50);

/// What became of a command.
pub(crate) struct Applied {
    pub reply: Result<Reply>,
    /// The message after its own.
    pub next: u64,
}

pub(crate) struct Waiter {
    /// Whether it has a command, and does not just wait for all that came before it.
    pub has_command: bool,
    pub queued: Instant,
    pub done: oneshot::Sender<Applied>,
}

struct Queued {
    bytes: Vec<u8>,
    waiter: Waiter,
    room: OwnedSemaphorePermit,
}

pub(crate) struct Publisher {
    queue: Mutex<VecDeque<Queued>>,
    has_queued: Notify,
    /// Held while a small message is on its way. Each costs NATS a round of syncs whatever it
    /// carries, so commands gather for the next one meanwhile.
    turn: tokio::sync::Mutex<()>,
    room: Arc<Semaphore>,
    /// By the id of their message.
    waiters: Mutex<HashMap<u128, Vec<Waiter>>>,
}

/// How long the cluster gets for a command of this size.
pub(crate) fn time_for(size_bytes: usize) -> Duration {
    REQUEST_TIME + Duration::from_secs((size_bytes >> 20) as u64)
}

impl Publisher {
    pub fn new() -> Self {
        let (queue, has_queued, turn, waiters) = Default::default();
        Self { queue, has_queued, turn, room: Semaphore::new(QUEUE_BYTES).into(), waiters }
    }

    /// Queues a command's bytes, or none, and returns where its result will arrive.
    pub async fn submit(&self, bytes: Vec<u8>) -> Result<oneshot::Receiver<Applied>> {
        let size_bytes = (bytes.len() + WAITER_BYTES).min(QUEUE_BYTES) as u32;
        let room =
            self.room.clone().acquire_many_owned(size_bytes).await.map_err(|_| Error::Closed)?;
        let (done, applied) = oneshot::channel();
        let waiter = Waiter { has_command: !bytes.is_empty(), queued: Instant::now(), done };
        self.queue.lock().push_back(Queued { bytes, waiter, room });
        self.has_queued.notify_one();
        Ok(applied)
    }

    /// Those who wait for a message, if it is this node's.
    pub fn take_waiters(&self, id: u128) -> Option<Vec<Waiter>> {
        self.waiters.lock().remove(&id)
    }

    /// Forgets the messages that nobody waits for any more.
    pub fn tidy(&self) {
        self.waiters
            .lock()
            .retain(|_, waiters| waiters.iter().any(|waiter| !waiter.done.is_closed()));
    }

    /// The next message: its id, its commands, their shares of the queue, and word that it is applied.
    async fn next(
        &self,
        part_bytes: usize,
    ) -> (u128, Vec<u8>, Vec<OwnedSemaphorePermit>, oneshot::Receiver<Applied>) {
        loop {
            // Lets the commands that are about to be made join in.
            tokio::task::yield_now().await;
            let (mut payload, mut waiters, mut rooms) = (Vec::new(), Vec::new(), Vec::new());
            while let Some(Queued { bytes, waiter, room }) = self.pop(|bytes| {
                waiters.len() < MOST_COMMANDS
                    && (payload.is_empty() || payload.len() + bytes.len() <= part_bytes)
            }) {
                payload.extend(bytes);
                waiters.push(waiter);
                rooms.push(room);
            }
            if !waiters.is_empty() {
                let id = uuid::Uuid::new_v4().as_u128();
                let (done, applied) = oneshot::channel();
                waiters.push(Waiter { has_command: false, queued: Instant::now(), done });
                self.waiters.lock().insert(id, waiters);
                return (id, payload, rooms, applied);
            }
            self.has_queued.notified().await;
        }
    }

    /// The first command that somebody still waits for, if it `fits`.
    fn pop(&self, fits: impl Fn(&[u8]) -> bool) -> Option<Queued> {
        let mut queue = self.queue.lock();
        while queue.front()?.waiter.done.is_closed() {
            queue.pop_front();
        }
        fits(&queue.front()?.bytes).then(|| queue.pop_front())?
    }
}

impl Shared {
    fn part_bytes(&self) -> usize {
        self.cluster.client.max_payload().min(1 << 20).saturating_sub(HEADERS_BYTES).max(1)
    }

    /// The largest command that can be published.
    pub fn most_bytes(&self) -> usize {
        // Compression can add a little.
        self.part_bytes() * (MOST_PARTS - 10)
    }

    /// Publishes one message after another.
    pub async fn publish_all(&self) {
        loop {
            let turn = self.publisher.turn.lock().await;
            let (id, commands, rooms, applied) = self.publisher.next(self.part_bytes()).await;
            let turn = (commands.len() <= self.part_bytes()).then_some(turn);
            let gathering = async {
                let (Some(_turn), start) = (turn, Instant::now()) else { return };
                let _ = timeout(TURN_TIME, applied).await;
                // Those who have just been answered may have more to write.
                let queued = || self.publisher.queue.lock().len();
                Linger::new(rooms.len() + queued(), start.elapsed()).wait(queued).await;
            };
            tokio::join!(self.deliver(id, commands), gathering);
        }
    }

    /// Publishes a message until JetStream has it, or nobody waits for it.
    async fn deliver(&self, id: u128, commands: Vec<u8>) {
        let (mut sent, deadline) = (None, Instant::now() + time_for(commands.len()));
        let (applied_before, is_large) = (self.progress.next(), commands.len() > self.part_bytes());
        let compress = move || message::compress(&commands);
        let Ok(payload) = (if is_large { blocking(compress).await } else { compress() }) else {
            return;
        };
        // The message's id makes JetStream drop a second copy.
        while Instant::now() < deadline
            && self.publisher.waiters.lock().contains_key(&id)
            && !self.progress.is_lost()
        {
            match self.publish(&payload, id, &mut sent).await {
                Ok(sequence) => return self.progress.acknowledged(sequence, applied_before),
                Err(error) => self.progress.report(&error),
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// A payload past NATS's limit goes as an atomic batch, whose parts lie side by side in the
    /// stream or not at all.
    ///
    /// `sent` is when the last part was first sent. No copy can have been stored before that, so the
    /// time that the other parts take does not make the message late.
    async fn publish(
        &self,
        payload: &Bytes,
        id: u128,
        sent: &mut Option<Timestamp>,
    ) -> Result<u64> {
        let part_bytes = self.part_bytes();
        let (count, batch) = (payload.len().div_ceil(part_bytes).max(1), fastrand::u128(..));
        let mut answer = Bytes::new();
        for number in 1..=count {
            let last =
                (number == count).then(|| (id, *sent.get_or_insert_with(|| self.clock.now())));
            let mut headers = message::headers(last);
            let mut wait = ACK_TIME;
            if count > 1 {
                headers.insert("Nats-Batch-Id", format!("{batch:x}"));
                headers.insert("Nats-Batch-Sequence", number.to_string());
                wait = REQUEST_TIME;
            }
            if count > 1 && number == count {
                headers.insert("Nats-Batch-Commit", "1");
                wait = time_for(payload.len());
            }
            let part =
                payload.slice((number - 1) * part_bytes..payload.len().min(number * part_bytes));
            answer = self.request(headers, part, wait).await?;
            // A part that is taken gets an empty answer, unless it is the last.
            if !answer.is_empty() {
                break;
            }
        }
        match serde_json::from_slice::<Response<PublishAck>>(&answer)
            .map_err(failed("publish to the stream"))?
        {
            Response::Ok(ack) => Ok(ack.sequence),
            Response::Err { error } => Err(failed("publish to the stream")(error)),
        }
    }

    async fn request(&self, headers: HeaderMap, part: Bytes, wait: Duration) -> Result<Bytes> {
        let request = async_nats::Request::new().headers(headers).payload(part).timeout(None);
        let answer =
            timeout(wait, self.cluster.client.send_request(self.cluster.subject.clone(), request))
                .await;
        let answer = answer.map_err(|_| {
            Error::Unavailable("NATS does not answer, and may have no quorum".into())
        })?;
        Ok(answer.map_err(failed("publish to the stream, which may have no quorum"))?.payload)
    }
}
