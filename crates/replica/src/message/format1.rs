//! Reads a command that a node of format 1 has left in the stream: a line of JSON with its [`Head`],
//! a line of JSON with its request, and then its events in the store's own form.

use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;
use sessiondb::{
    Event, Result, Timestamp,
    transport::{Request, Stamp},
};

use super::Command;

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(rename = "op")]
    operation: &'a str,
    #[serde(rename = "now")]
    now_seconds: f64,
    request_id: Option<u128>,
    first_sent_ago: Option<Duration>,
    #[serde(rename = "events")]
    event_sizes: Vec<usize>,
}

/// Whether these commands have format 1. One of format 2 begins with 0 or 1.
pub(super) fn is_format_of(commands: &[u8]) -> bool {
    commands.starts_with(b"{")
}

/// As [`Command::take_from`].
pub(super) fn take_command(bytes: &mut Bytes) -> Option<Result<Command>> {
    let head_line = take_line(bytes)?;
    let request_line = take_line(bytes)?;
    let head: Head = serde_json::from_slice(&head_line).ok()?;
    let events = head.event_sizes.iter().map(|&size_bytes| take_event(bytes, size_bytes));
    let events = events.collect::<Option<Vec<_>>>()?;
    let stamp = Stamp {
        request_id: head.request_id,
        first_sent_ago: head.first_sent_ago,
        now: Some(Timestamp::from_seconds(head.now_seconds).ok()?),
        order: None,
    };
    let request = Request::from_json(head.operation, str::from_utf8(&request_line).ok()?);
    Some(request.map(|mut request| {
        if let Some(request_events) = request.events_mut() {
            *request_events = events;
        }
        Command { request, stamp }
    }))
}

fn take_line(bytes: &mut Bytes) -> Option<Bytes> {
    let newline = bytes.iter().position(|byte| *byte == b'\n')?;
    Some(bytes.split_to(newline + 1))
}

fn take_event(bytes: &mut Bytes, size_bytes: usize) -> Option<Event> {
    if size_bytes > bytes.len() {
        return None;
    }
    Event::from_stored_bytes(bytes.split_to(size_bytes))
}
