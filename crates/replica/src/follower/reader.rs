//! Reads parts from the stream, and puts them together as messages.

use std::{ops::Range, time::Duration};

use async_nats::jetstream::{self, consumer::push::Ordered};
use futures_util::StreamExt;
use sessiondb::{Error, Result};
use tokio::time::timeout;

use crate::{
    error::cannot,
    health::Health,
    ids::{MessageId, Sequence},
    message::{self, MAX_DELAY},
    progress::Progress,
    stream::CommandStream,
};

/// A subscription counts as broken if it delivers nothing for this long while the node is behind.
const MAX_SILENCE: Duration = Duration::from_millis(500);

pub(super) struct IncomingMessage {
    pub id: MessageId,
    /// The sequences of its parts.
    pub sequences: Range<Sequence>,
    pub payload: Vec<u8>,
    /// The time at which NATS stored it, less the time at which its node says that it sent it.
    pub delay_seconds: f64,
}

impl IncomingMessage {
    /// Whether to apply the message. Both of its times are in the stream, so all nodes agree on this.
    pub fn is_on_time(&self) -> bool {
        self.delay_seconds.abs() < MAX_DELAY.as_secs_f64()
    }
}

pub(super) struct Reader<'a> {
    parts: Ordered,
    /// The sequence that the next part must have.
    next: Sequence,
    progress: &'a Progress,
    health: &'a Health,
}

impl<'a> Reader<'a> {
    /// Starts at the first message that the node has not applied.
    pub async fn subscribe(
        stream: &CommandStream,
        progress: &'a Progress,
        health: &'a Health,
    ) -> Result<Self> {
        let next = progress.next_to_apply();
        Ok(Self { parts: stream.subscribe(next).await?, next, progress, health })
    }

    /// Waits for the next message. After an error, the reader must be replaced.
    pub async fn next_message(&mut self) -> Result<IncomingMessage> {
        let start = self.next;
        let mut payload = Vec::new();
        loop {
            let part = self.next_part().await?;
            let info = part.info().map_err(cannot("read the stream"))?;
            if Sequence(info.stream_sequence) != self.next || self.health.has_diverged() {
                return Err(Error::Unavailable(format!("the stream lacks message {}", self.next)));
            }
            let label = message::read_label(part.headers.as_ref(), self.next)?;
            payload.extend_from_slice(&part.payload);
            self.next = self.next.next();
            if let Some(label) = label {
                return Ok(IncomingMessage {
                    id: label.id,
                    sequences: start..self.next,
                    payload,
                    delay_seconds: info.published.unix_timestamp() as f64 - label.sent_seconds,
                });
            }
        }
    }

    async fn next_part(&mut self) -> Result<jetstream::Message> {
        loop {
            let is_part_expected = self.progress.is_behind();
            match timeout(MAX_SILENCE, self.parts.next()).await {
                Ok(Some(part)) => return part.map_err(cannot("read the stream")),
                Err(_) if !is_part_expected => {}
                Err(_) | Ok(None) => {
                    return Err(Error::Unavailable("the stream delivers nothing".into()));
                }
            }
        }
    }
}
