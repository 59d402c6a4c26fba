//! Encodes replies. A long one is read and sent a part at a time, within a budget of memory.

use std::{sync::Arc, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::StatusCode;
use sessiondb::{
    Error, Result,
    adk::Case,
    transport::{self, PART_BYTES, Part, Reply, ReplyInParts, UnreadPart},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::{tasks::Cost, wire};

/// How long a reply waits for memory before it has begun. It is less than a client waits for a reply.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct ReplyEncoder {
    budget_bytes: u32,
    /// Has a permit for each byte of the budget that no reply is using.
    free_bytes: Arc<Semaphore>,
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
        let budget_bytes = budget_bytes.try_into().unwrap_or(u32::MAX);
        Self { budget_bytes, free_bytes: Arc::new(Semaphore::new(budget_bytes as usize)) }
    }

    /// `case` is how the reply to a `get` spells ADK's fields.
    pub async fn encode(&self, reply: ReplyInParts, case: Case) -> Result<Body> {
        let ReplyInParts { start, parts } = reply;
        let start = self.encode_whole(start, case).await?;
        if parts.is_empty() {
            return Ok(start.into());
        }
        // A session's JSON ends with its list of events, and a page's begins with its list of sessions.
        let list_end = match start.strip_suffix(b"]}") {
            Some(before) => before.len(),
            None => br#"{"sessions":["#.len(),
        };
        debug_assert_eq!(&start[list_end - 1..=list_end], b"[]");
        // The end is copied, so that the start leaves the budget as soon as it has been sent.
        let end = Bytes::copy_from_slice(&start[list_end..]);
        let rest =
            Rest { encoder: self.clone(), case, parts: parts.into_iter(), is_first: true, end };
        let beginning = stream::iter([Ok(start.slice(..list_end))]);
        Ok(Body::from_stream(beginning.chain(stream::unfold(Some(rest), Rest::next_chunk))))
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
        let overloaded =
            |_| Error::Unavailable("the server is sending too many large replies".into());
        let reservation =
            timeout(LONGEST_WAIT, self.reserve(size_bytes)).await.map_err(overloaded)?;
        Ok(counted(Cost::of_json(size_bytes).run(encode).await?, reservation))
    }

    /// Waits for the memory that something of this size takes, both as it is and as JSON.
    async fn reserve(&self, size_bytes: usize) -> OwnedSemaphorePermit {
        let permits = size_bytes.saturating_mul(2).min(self.budget_bytes as usize) as u32;
        let reservation = self.free_bytes.clone().acquire_many_owned(permits).await;
        reservation.expect("the semaphore is never closed")
    }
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
    is_first: bool,
    /// The JSON that follows the last part.
    end: Bytes,
}

impl Rest {
    /// The connection asks for a chunk only when it has sent the one before.
    async fn next_chunk(rest: Option<Self>) -> Option<(Result<Bytes>, Option<Self>)> {
        let mut rest = rest?;
        let Some(part) = rest.parts.next() else { return Some((Ok(rest.end), None)) };
        Some(match rest.encode(part).await {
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

    async fn encode(&mut self, UnreadPart { size_bytes, read }: UnreadPart) -> Result<Bytes> {
        let reservation = self.encoder.reserve(size_bytes).await;
        let part: Part = read.await?;
        let (case, is_first) = (self.case, std::mem::take(&mut self.is_first));
        let encode = move || {
            let mut json = Vec::with_capacity(size_bytes + size_bytes / 4);
            if !is_first {
                json.push(b',');
            }
            part.write_json(case, &mut json);
            Ok(json)
        };
        Ok(counted(Cost::of_json(size_bytes).run(encode).await?, reservation))
    }
}
