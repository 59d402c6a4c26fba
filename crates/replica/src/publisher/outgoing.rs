//! One attempt to publish a message, in one part or in several.

use std::time::Duration;

use async_nats::jetstream::{publish::PublishAck, response::Response};
use bytes::Bytes;
use sessiondb::{Result, Timestamp};

use crate::{
    clock::NodeClock,
    error::cannot,
    ids::{MessageId, Sequence},
    message::{self, MessageLabel},
    settings::{REQUEST_TIME, request_time_for},
    stream::CommandStream,
};

/// JetStream's limit on the parts of an atomic batch.
const MAX_PARTS: usize = 1000;
/// Parts that are left free, because compression can make a payload a little larger.
const SPARE_PARTS: usize = 10;
/// How long a message of one part waits for its acknowledgement, before it is published again.
const ACK_TIME: Duration = Duration::from_secs(1);

/// The size of the largest command that can be published.
pub(crate) fn max_command_bytes(stream: &CommandStream) -> usize {
    stream.max_part_bytes() * (MAX_PARTS - SPARE_PARTS)
}

pub(super) struct OutgoingMessage {
    id: MessageId,
    payload: Bytes,
    /// When the last part was first sent. No copy of the message can have been stored before that,
    /// so the time that the other parts take does not count towards the message's delay.
    first_sent: Option<Timestamp>,
}

impl OutgoingMessage {
    pub fn new(id: MessageId, payload: Bytes) -> Self {
        Self { id, payload, first_sent: None }
    }

    /// Sends the message once, and returns the sequence at which JetStream has stored it.
    ///
    /// A payload of several parts goes as an atomic batch. JetStream stores either none of its
    /// parts, or all of them with no other message between.
    pub async fn publish(&mut self, stream: &CommandStream, clock: &NodeClock) -> Result<Sequence> {
        let part_bytes = stream.max_part_bytes();
        let part_count = self.payload.len().div_ceil(part_bytes).max(1);
        let batch_id = fastrand::u128(..);
        let mut unsent = self.payload.clone();
        let mut answer = Bytes::new();
        for number in 1..=part_count {
            let is_last = number == part_count;
            let mut headers = message::part_headers(is_last.then(|| self.label(clock)));
            let mut wait = ACK_TIME;
            if part_count > 1 {
                headers.insert("Nats-Batch-Id", format!("{batch_id:x}"));
                headers.insert("Nats-Batch-Sequence", number.to_string());
                wait = REQUEST_TIME;
                if is_last {
                    headers.insert("Nats-Batch-Commit", "1");
                    wait = request_time_for(self.payload.len());
                }
            }
            let part = unsent.split_to(part_bytes.min(unsent.len()));
            answer = stream.send_part(headers, part, wait).await?;
            // An empty answer asks for the next part. Any other is an acknowledgement or a refusal.
            if !answer.is_empty() {
                break;
            }
        }
        read_acknowledgement(&answer)
    }

    fn label(&mut self, clock: &NodeClock) -> MessageLabel {
        let first_sent = self.first_sent.get_or_insert_with(|| clock.now());
        MessageLabel { id: self.id, sent_seconds: first_sent.seconds() }
    }
}

fn read_acknowledgement(answer: &[u8]) -> Result<Sequence> {
    const ACTION: &str = "publish to the stream";
    match serde_json::from_slice::<Response<PublishAck>>(answer).map_err(cannot(ACTION))? {
        Response::Ok(acknowledgement) => Ok(Sequence(acknowledgement.sequence)),
        Response::Err { error } => Err(cannot(ACTION)(error)),
    }
}
