//! Encodes replies. A long one is read and sent a part at a time, within a budget of memory.

use std::{sync::Arc, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use sessiondb::{
    Error, Result,
    transport::{self, PART_BYTES, Reply, ReplyInParts, UnreadPart},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::reply_form::ReplyForm;
use crate::tasks::Cost;

/// How long a reply waits for memory before it has begun. It is less than a client waits for a reply.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// What is larger than this draws on a half of the budget of its own, so that a few huge events cannot
/// hold up the ordinary parts of other replies.
const HUGE_BYTES: usize = 4 << 20;

pub(super) enum EncodedReply {
    Whole(Bytes),
    /// Each part is read when it is asked for. An error is to break the connection.
    InParts(BoxStream<'static, Result<Bytes>>),
}

impl EncodedReply {
    pub fn into_chunks(self) -> BoxStream<'static, Result<Bytes>> {
        match self {
            Self::Whole(bytes) => stream::iter([Ok(bytes)]).boxed(),
            Self::InParts(chunks) => chunks,
        }
    }
}

impl From<EncodedReply> for Body {
    fn from(reply: EncodedReply) -> Self {
        match reply {
            EncodedReply::Whole(bytes) => bytes.into(),
            EncodedReply::InParts(chunks) => Self::from_stream(chunks),
        }
    }
}

#[derive(Clone)]
pub(super) struct ReplyEncoder {
    half_budget_bytes: u32,
    /// Each has a permit for every byte of its half that no reply is using.
    free_for_ordinary: Arc<Semaphore>,
    free_for_huge: Arc<Semaphore>,
}

/// Bytes that count against the budget until they have been sent, or their connection has closed.
struct CountedBytes {
    bytes: Vec<u8>,
    _reservation: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl ReplyEncoder {
    pub fn new(budget_bytes: usize) -> Self {
        let half_budget_bytes = (budget_bytes / 2).try_into().unwrap_or(u32::MAX);
        let half = || Arc::new(Semaphore::new(half_budget_bytes as usize));
        Self { half_budget_bytes, free_for_ordinary: half(), free_for_huge: half() }
    }

    pub async fn encode(&self, reply: ReplyInParts, form: ReplyForm) -> Result<EncodedReply> {
        let ReplyInParts { start, parts } = reply;
        let start = self.encode_whole(start, form).await?;
        let mut parts = parts.into_iter();
        let Some(first) = parts.next() else { return Ok(EncodedReply::Whole(start)) };
        // The start is copied, so that it holds none of the budget while the first part waits for some.
        let (beginning, end) = start.split_at(form.place_of_parts(&start));
        let (beginning, end) = (Bytes::copy_from_slice(beginning), Bytes::copy_from_slice(end));
        drop(start);
        // Until the first part is ready, a failure can still be given its own status.
        let reservation = self.reserve_soon(first.size_bytes).await?;
        let first = encode_part(first, reservation, b"", form).await?;
        let rest = Rest { encoder: self.clone(), form, parts, end };
        let chunks = stream::iter([Ok(beginning), Ok(first)]);
        Ok(EncodedReply::InParts(
            chunks.chain(stream::unfold(Some(rest), Rest::next_chunk)).boxed(),
        ))
    }

    async fn encode_whole(&self, reply: Reply, form: ReplyForm) -> Result<Bytes> {
        let size_bytes = transport::reply_size_bytes(&reply);
        let encode = move || {
            let mut bytes = buffer_for(size_bytes);
            form.write_reply(&reply, &mut bytes);
            Ok(bytes)
        };
        // A small reply never waits for memory. Each connection has few of them at a time.
        if size_bytes <= PART_BYTES {
            return encode().map(Bytes::from);
        }
        let reservation = self.reserve_soon(size_bytes).await?;
        Ok(counted(Cost::of_json(size_bytes).run(encode).await?, reservation))
    }

    /// Waits for the memory that something of this size takes, both as it is and encoded.
    async fn reserve(&self, size_bytes: usize) -> OwnedSemaphorePermit {
        let free =
            if size_bytes > HUGE_BYTES { &self.free_for_huge } else { &self.free_for_ordinary };
        let permits = size_bytes.saturating_mul(2).min(self.half_budget_bytes as usize) as u32;
        free.clone().acquire_many_owned(permits).await.expect("the semaphore is never closed")
    }

    /// As [`ReplyEncoder::reserve`], for a reply that has not begun and so can still be refused.
    async fn reserve_soon(&self, size_bytes: usize) -> Result<OwnedSemaphorePermit> {
        let reservation = timeout(LONGEST_WAIT, self.reserve(size_bytes)).await;
        reservation
            .map_err(|_| Error::Unavailable("the server is sending too many large replies".into()))
    }
}

/// Room for encoding something of about this size.
fn buffer_for(size_bytes: usize) -> Vec<u8> {
    Vec::with_capacity(64 + size_bytes + size_bytes / 4)
}

/// Reads a part, and gives its encoding after `separator`.
async fn encode_part(
    UnreadPart { size_bytes, read }: UnreadPart,
    reservation: OwnedSemaphorePermit,
    separator: &'static [u8],
    form: ReplyForm,
) -> Result<Bytes> {
    let part = read.await?;
    let encode = move || {
        let mut bytes = buffer_for(size_bytes);
        bytes.extend_from_slice(separator);
        form.write_part(&part, &mut bytes);
        Ok(bytes)
    };
    Ok(counted(Cost::of_json(size_bytes).run(encode).await?, reservation))
}

/// Gives back the part of the reservation that the bytes do not need.
fn counted(mut bytes: Vec<u8>, mut reservation: OwnedSemaphorePermit) -> Bytes {
    bytes.shrink_to_fit();
    drop(reservation.split(reservation.num_permits().saturating_sub(bytes.len())));
    Bytes::from_owner(CountedBytes { bytes, _reservation: reservation })
}

/// What is still to be sent of a long reply.
struct Rest {
    encoder: ReplyEncoder,
    form: ReplyForm,
    parts: std::vec::IntoIter<UnreadPart>,
    /// What follows the last part.
    end: Bytes,
}

impl Rest {
    /// The connection asks for a chunk only when it has sent the one before.
    async fn next_chunk(rest: Option<Self>) -> Option<(Result<Bytes>, Option<Self>)> {
        let mut rest = rest?;
        let Some(part) = rest.parts.next() else { return Some((Ok(rest.end), None)) };
        let reservation = rest.encoder.reserve(part.size_bytes).await;
        Some(match encode_part(part, reservation, rest.form.separator(), rest.form).await {
            Ok(chunk) => (Ok(chunk), Some(rest)),
            Err(error) => (rest.form.late_error(error), None),
        })
    }
}
