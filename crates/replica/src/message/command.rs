//! The bytes of one command: a line of JSON with its [`Head`], a line of JSON with its request, and
//! then its events. The events are in the store's own form, so that no node parses them again.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sessiondb::{
    Event, Result, Timestamp,
    transport::{Request, Stamp},
};

/// Enough for the two lines of most commands.
const LINES_BYTES: usize = 512;

/// A request as it was read from the stream. Its stamp has the time that every node decides it by.
pub(crate) struct Command {
    pub request: Request,
    pub stamp: Stamp,
}

#[derive(Serialize, Deserialize)]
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

impl Command {
    /// The bytes of the command that makes `request` at the time `now`.
    pub fn encode(mut request: Request, stamp: Stamp, now: Timestamp) -> Vec<u8> {
        let mut events = request.events_mut().map(std::mem::take).unwrap_or_default();
        events.retain(|event| !event.is_partial());
        let head = Head {
            operation: request.name(),
            now_seconds: now.seconds(),
            request_id: stamp.request_id,
            first_sent_ago: stamp.first_sent_ago,
            event_sizes: events.iter().map(Event::size_bytes).collect(),
        };
        let mut bytes = Vec::with_capacity(LINES_BYTES + head.event_sizes.iter().sum::<usize>());
        serde_json::to_writer(&mut bytes, &head).expect("the head always serializes");
        bytes.push(b'\n');
        request.write_json(&mut bytes);
        bytes.push(b'\n');
        for event in &events {
            bytes.extend_from_slice(&event.stored_bytes());
        }
        bytes
    }

    /// Takes the first command off `bytes`.
    ///
    /// Returns `None` if they are used up, or do not start with a command. Returns an error if the
    /// command's request is not valid. Every node finds the same error, so it is the command's reply.
    pub(super) fn take_from(bytes: &mut Bytes) -> Option<Result<Self>> {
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
            Self { request, stamp }
        }))
    }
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

#[cfg(test)]
mod tests {
    use sessiondb::op;

    use super::*;

    #[test]
    fn a_command_has_the_bytes_that_running_clusters_read() {
        let stamp = Stamp { request_id: Some(7), ..Stamp::default() };
        let now = Timestamp::from_seconds(1.5).unwrap();
        let mut bytes = Bytes::from(Command::encode(op::Purge::default().into(), stamp, now));
        let head = r#"{"op":"purge","now":1.5,"request_id":7,"first_sent_ago":null,"events":[]}"#;
        assert_eq!(bytes, format!("{head}\n{{}}\n"));

        let command = Command::take_from(&mut bytes).unwrap().unwrap();
        assert_eq!(command.request.name(), "purge");
        assert_eq!(command.stamp, Stamp { now: Some(now), ..stamp });
        assert!(Command::take_from(&mut bytes).is_none());
    }
}
