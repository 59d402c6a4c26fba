//! What the stream holds: messages of commands, each a line of stamp and a line of request.

use std::time::Duration;

use async_nats::{HeaderMap, header::NATS_MESSAGE_ID};
use serde::{Deserialize, Serialize};
use sessiondb::{
    Error, Result, Timestamp,
    op::{Request, Stamp},
};

/// Rises whenever a node of an earlier release could decide a command differently.
const VERSION: &str = "1";
const VERSION_HEADER: &str = "Sessiondb-Version";
/// The publisher's clock, in seconds. Only a message's last part has it.
const SENT_HEADER: &str = "Sessiondb-Sent";
/// Half of the stream's window for duplicates, so that no retry gets past both.
pub(crate) const MOST_DELAY: Duration = Duration::from_secs(60);
/// The index of a command in its message takes this many bits of its order.
const INDEX_BITS: u32 = 16;
pub(crate) const MOST_COMMANDS: usize = 4096;

/// The order of the last of the first `count` commands of the message that starts at `sequence`.
pub(crate) fn order(sequence: u64, count: usize) -> u64 {
    sequence << INDEX_BITS | count as u64
}

/// Where a store whose last write had this order goes on reading the stream.
pub(crate) fn resume_at(order: u64) -> u64 {
    (order >> INDEX_BITS).max(1)
}

/// The headers of one part of a message. The last part gives the message's id and time.
pub(crate) fn headers(last: Option<(u128, Timestamp)>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(VERSION_HEADER, VERSION);
    if let Some((id, sent)) = last {
        headers.insert(NATS_MESSAGE_ID, format!("{id:032x}"));
        headers.insert(SENT_HEADER, sent.seconds().to_string());
    }
    headers
}

/// The id and the time in seconds, if these are the headers of a message's last part.
pub(crate) fn read_headers(
    headers: Option<&HeaderMap>,
    sequence: u64,
) -> Result<Option<(u128, f64)>> {
    let version = headers
        .and_then(|headers| headers.get(VERSION_HEADER))
        .map_or("none", |value| value.as_str());
    if version != VERSION {
        return Err(Error::Unavailable(format!(
            "message {sequence} of the stream has command version {version:?}, which this release of sessiondb does not know"
        )));
    }
    Ok(headers.and_then(|headers| {
        let id = u128::from_str_radix(headers.get(NATS_MESSAGE_ID)?.as_str(), 16).ok()?;
        Some((id, headers.get(SENT_HEADER)?.as_str().parse().ok()?))
    }))
}

#[derive(Serialize, Deserialize)]
struct Head<'a> {
    op: &'a str,
    now: f64,
    request_id: Option<u128>,
    first_sent_ago: Option<Duration>,
}

/// The two lines of a command.
pub(crate) fn encode(request: &Request, stamp: Stamp, now: Timestamp) -> Vec<u8> {
    let Stamp { request_id, first_sent_ago, .. } = stamp;
    let mut lines = Vec::with_capacity(2048);
    let head = Head { op: request.name(), now: now.seconds(), request_id, first_sent_ago };
    serde_json::to_writer(&mut lines, &head).expect("the head always serializes");
    lines.push(b'\n');
    request.write_json(&mut lines);
    lines.push(b'\n');
    lines
}

/// Each command, or the reason why every node refuses it.
pub(crate) fn decode(payload: &str) -> impl Iterator<Item = Result<(Request, Stamp)>> {
    let mut lines = payload.lines();
    std::iter::from_fn(move || Some((lines.next()?, lines.next()?))).map(|(head, body)| {
        let Head { op, now, request_id, first_sent_ago } =
            serde_json::from_str(head).map_err(|error| Error::InvalidInput(error.to_string()))?;
        let now = Some(Timestamp::from_seconds(now)?);
        Ok((Request::from_json(op, body)?, Stamp { request_id, first_sent_ago, now, order: None }))
    })
}
