//! What the stream holds: messages of commands, each a line of stamp, a line of request,
//! and its events as the store holds them, so that no node parses those again.

use std::{cell::RefCell, time::Duration};

use async_nats::{HeaderMap, header::NATS_MESSAGE_ID};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sessiondb::{
    Error, Event, Result, Timestamp,
    op::{Request, Stamp},
};

use crate::failed;

/// Rises whenever a node of an earlier release could decide a command differently.
const VERSION: &str = "2";
/// Earlier versions have the same bytes, and are read too.
const KNOWN_VERSIONS: [&str; 2] = ["1", VERSION];
const VERSION_HEADER: &str = "Sessiondb-Version";
/// The publisher's clock, in seconds. Only a message's last part has it.
const SENT_HEADER: &str = "Sessiondb-Sent";
/// Half of the stream's window for duplicates, so that no retry gets past both.
pub(crate) const MOST_DELAY: Duration = Duration::from_secs(60);
/// The index of a command in its message takes this many bits of its order.
const INDEX_BITS: u32 = 16;
pub(crate) const MOST_COMMANDS: usize = 4096;
const ZSTD_LEVEL: i32 = 1;
/// No node publishes more than this at once.
const MOST_BYTES: u64 = 1 << 30;

thread_local! {
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> =
        zstd::bulk::Compressor::new(ZSTD_LEVEL).expect("the level is valid").into();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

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
    if !KNOWN_VERSIONS.contains(&version) {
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
    /// The size of each event.
    events: Vec<usize>,
}

pub(crate) fn encode(mut request: Request, stamp: Stamp, now: Timestamp) -> Vec<u8> {
    let Stamp { request_id, first_sent_ago, .. } = stamp;
    let mut events = request.events_mut().map(std::mem::take).unwrap_or_default();
    events.retain(|event| !event.is_partial());
    let sizes: Vec<_> = events.iter().map(Event::size_bytes).collect();
    let mut bytes = Vec::with_capacity(512 + sizes.iter().sum::<usize>());
    let head =
        Head { op: request.name(), now: now.seconds(), request_id, first_sent_ago, events: sizes };
    serde_json::to_writer(&mut bytes, &head).expect("the head always serializes");
    bytes.push(b'\n');
    request.write_json(&mut bytes);
    bytes.push(b'\n');
    events.iter().for_each(|event| bytes.extend_from_slice(event.stored_bytes()));
    bytes
}

/// The payload for some commands. NATS writes each byte six times, and encrypts it as often.
pub(crate) fn compress(commands: &[u8]) -> Result<Bytes> {
    let payload = COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(commands));
    payload.map(Bytes::from).map_err(failed("compress a message"))
}

/// Each command of a payload, or the reason why every node refuses it.
pub(crate) fn decode(
    payload: &[u8],
) -> Result<impl Iterator<Item = Result<(Request, Stamp)>> + use<>> {
    let size_bytes = zstd::zstd_safe::get_frame_content_size(payload).ok().flatten().unwrap_or(0);
    let commands = DECOMPRESSOR
        .with_borrow_mut(|zstd| zstd.decompress(payload, size_bytes.min(MOST_BYTES) as usize));
    let mut commands = Bytes::from(commands.map_err(failed("read the stream"))?);
    Ok(std::iter::from_fn(move || take_command(&mut commands)))
}

/// Gives `None` at the end, or where no command can be made out.
fn take_command(payload: &mut Bytes) -> Option<Result<(Request, Stamp)>> {
    let mut line = || Some(payload.split_to(payload.iter().position(|byte| *byte == b'\n')? + 1));
    let (head, body) = (line()?, line()?);
    let Head { op, now, request_id, first_sent_ago, events } =
        serde_json::from_slice(&head).ok()?;
    let event = |size_bytes: usize| {
        Event::from_stored_bytes(
            (size_bytes <= payload.len()).then(|| payload.split_to(size_bytes))?,
        )
    };
    let events = events.into_iter().map(event).collect::<Option<_>>()?;
    let stamp = Stamp {
        request_id,
        first_sent_ago,
        now: Some(Timestamp::from_seconds(now).ok()?),
        order: None,
    };
    Some(Request::from_json(op, str::from_utf8(&body).ok()?).map(|mut request| {
        if let Some(own) = request.events_mut() {
            *own = events;
        }
        (request, stamp)
    }))
}
