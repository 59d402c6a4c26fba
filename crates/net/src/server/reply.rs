//! Encodes replies. A long one is read and sent a part at a time, within a budget of memory.

use std::{sync::Arc, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::StatusCode;
use sessiondb::{
    Error, Result,
    adk::Case,
    transport::{self, PART_BYTES, Reply, ReplyInParts, UnreadPart},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::{tasks::Cost, wire};

/// How long a reply waits for memory before it has begun. It is less than a client waits for a reply.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// What is larger than this draws on a half of the budget of its own, so that a few huge events cannot
/// hold up the ordinary parts of other replies.
const HUGE_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(super) struct ReplyEncoder {
    half_budget_bytes: u32,
    /// Each has a permit for every byte of its half that no reply is using.
    free_for_ordinary: Arc<Semaphore>,
    free_for_huge: Arc<Semaphore>,
}

/// JSON that counts against the budget until it has been sent, or its connection has closed.
struct CountedJson {
    json: Vec<u8>,
    _reservation: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for CountedJson {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl ReplyEncoder {
    pub fn new(budget_bytes: usize) -> Self {
        let half_budget_bytes = (budget_bytes / 2).try_into().unwrap_or(u32::MAX);
        let half = || Arc::new(Semaphore::new(half_budget_bytes as usize));
        Self { half_budget_bytes, free_for_ordinary: half(), free_for_huge: half() }
    }

    /// `case` is how the reply to a `get` spells ADK's fields.
    pub async fn encode(&self, reply: ReplyInParts, case: Case) -> Result<Body> {
        let ReplyInParts { start, parts } = reply;
        let start = self.encode_whole(start, case).await?;
        let mut parts = parts.into_iter();
        let Some(first) = parts.next() else { return Ok(start.into()) };
        // A session's JSON ends with its list of events, and a page's begins with its list of sessions.
        let list_end = match start.strip_suffix(b"]}") {
            Some(before) => before.len(),
            None => br#"{"sessions":["#.len(),
        };
        debug_assert_eq!(&start[list_end - 1..=list_end], b"[]");
        // The start is copied, so that it holds none of the budget while the first part waits for some.
        let (beginning, end) = start.split_at(list_end);
        let (beginning, end) = (Bytes::copy_from_slice(beginning), Bytes::copy_from_slice(end));
        drop(start);
        // Until the first part is ready, a failure can still be given its own status.
        let reservation = self.reserve_soon(first.size_bytes).await?;
        let first = encode_part(first, reservation, b"", case).await?;
        let rest = Rest { encoder: self.clone(), case, parts, end };
        let chunks = stream::iter([Ok(beginning), Ok(first)]);
        Ok(Body::from_stream(chunks.chain(stream::unfold(Some(rest), Rest::next_chunk))))
    }

    async fn encode_whole(&self, reply: Reply, case: Case) -> Result<Bytes> {
        let size_bytes = transport::reply_size_bytes(&reply);
        let encode = move || {
            let mut json = Vec::new();
            match &reply {
                Reply::Get(Some(session)) => session.write_json(case, &mut json),
                other => other.write_json(&mut json),
            }
            Ok(json)
        };
        // A small reply never waits for memory. Each connection has at most one.
        if size_bytes <= PART_BYTES {
            return encode().map(Bytes::from);
        }
        let reservation = self.reserve_soon(size_bytes).await?;
        Ok(counted(Cost::of_json(size_bytes).run(encode).await?, reservation))
    }

    /// Waits for the memory that something of this size takes, both as it is and as JSON.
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

/// Reads a part, and gives its JSON after `separator`.
async fn encode_part(
    UnreadPart { size_bytes, read }: UnreadPart,
    reservation: OwnedSemaphorePermit,
    separator: &'static [u8],
    case: Case,
) -> Result<Bytes> {
    let part = read.await?;
    let encode = move || {
        let mut json = Vec::with_capacity(size_bytes + size_bytes / 4);
        json.extend_from_slice(separator);
        part.write_json(case, &mut json);
        Ok(json)
    };
    Ok(counted(Cost::of_json(size_bytes).run(encode).await?, reservation))
}

/// Gives back the part of the reservation that the JSON does not need.
fn counted(mut json: Vec<u8>, mut reservation: OwnedSemaphorePermit) -> Bytes {
    json.shrink_to_fit();
    drop(reservation.split(reservation.num_permits().saturating_sub(json.len())));
    Bytes::from_owner(CountedJson { json, _reservation: reservation })
}

/// What is still to be sent of a long reply.
struct Rest {
    encoder: ReplyEncoder,
    case: Case,
    parts: std::vec::IntoIter<UnreadPart>,
    /// The JSON that follows the last part.
    end: Bytes,
}

impl Rest {
    /// The connection asks for a chunk only when it has sent the one before.
    async fn next_chunk(rest: Option<Self>) -> Option<(Result<Bytes>, Option<Self>)> {
        let mut rest = rest?;
        let Some(part) = rest.parts.next() else { return Some((Ok(rest.end), None)) };
        let reservation = rest.encoder.reserve(part.size_bytes).await;
        Some(match encode_part(part, reservation, b",", rest.case).await {
            Ok(chunk) => (Ok(chunk), Some(rest)),
            // Breaking the connection makes the client try again, as it would after this error.
            Err(error) if wire::status(&error) == StatusCode::SERVICE_UNAVAILABLE => {
                (Err(error), None)
            }
            Err(error) => {
                tracing::error!(%error, "a reply failed after it had begun");
                (Ok(wire::late_error(&error).into()), None)
            }
        })
    }
}
